/* The frame that stands for V8's code where a flag would have given names, and what an answer with it says. */
#pragma once

#define UNNAMED_V8_CODE "[v8]"
#define UNNAMED_V8_NOTE UNNAMED_V8_CODE " is JavaScript without names; start node with --perf-basic-prof to get them"
