/* The frames that stand for a runtime's code where a flag would have given names. A query has a note for each. */
#pragma once

#define UNNAMED_V8_CODE "[v8]"
#define UNNAMED_JVM_CODE "[jvm]"
#define JVM_FLAGS "-XX:+PreserveFramePointer, and a perf map from 'jcmd PID Compiler.perfmap'"
