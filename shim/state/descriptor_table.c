#include "shim/state/descriptor_table.h"

PLACED_LAST fdmap_leaf first_descriptors;
struct fdmap descriptors = {.first = first_descriptors};
