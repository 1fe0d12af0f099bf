/* Which builds of libcurl can do the job. `configure` asks this too. */
#pragma once

/* NULL, or why the libcurl that is loaded cannot. Before any other use of libcurl. */
const char *libcurl_unfitness(void);
