#pragma once

// Answers the flags that all programs have, and gives the exit code.
int common_main(int argc, char ** argv);
