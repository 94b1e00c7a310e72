#include "core/network/lines.h"

bool lines_next(struct lines *lines, struct span *line)
{
    while (lines->rest.length > 0) {
        struct span comment;
        if (span_split(lines->rest, "\r\n", line, &lines->rest) && line->data[line->length] == '\r')
            span_take_prefix(&lines->rest, "\n");
        lines->number++;
        span_split(*line, "#", line, &comment);
        *line = span_trim(*line);
        if (line->length > 0)
            return true;
    }
    return false;
}

bool line_refuse(size_t number, struct span line, const char *reason, struct text *why)
{
    text_add(why, "line ");
    text_add_number(why, number);
    text_add(why, ", ");
    text_add_quoted(why, line.data, line.length);
    text_add(why, ": ");
    return text_refuse(why, span_count(line, '\0') > 0 ? "this is not plain text; save it as UTF-8"
                                                       : reason);
}
