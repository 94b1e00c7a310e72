// Whose pools bwthrottlectl works on.
#ifndef CLI_CTL_BASE_USER_H
#define CLI_CTL_BASE_USER_H

// For --user: becomes that user for good, before any pool is touched, so that nothing in the user's
// files can make root do what the user could not. Returns 0, or complains and returns the status.
int user_become(const char *typed);

// The name of the user that it has become, or NULL.
const char *user_chosen(void);

// A pool's owner can cut its file short at any moment. From now on what is cut off reads as zeros.
void user_distrust_files(void);

#endif
