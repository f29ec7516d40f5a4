/* The job JOB_FETCH: gets one debug file from a debuginfod server. */
#pragma once

/* Takes the arguments of jobs/contract.h, and returns a JobExit. Its output is empty if no server has the file. */
int fetch_main(int argc, char **argv);
