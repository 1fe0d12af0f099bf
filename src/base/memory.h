/* The allocator keeps what is freed, for good if the daemon then falls idle. */
#pragma once

/* What this thread frees between the two goes back to the system. */
void memory_begin_giving_back(void);
void memory_end_giving_back(void);
