/* The frame that stands for the code of a JVM that could not be read, and what an answer with it says. */
#pragma once

#define JVM_FLAGS "-XX:+PreserveFramePointer, and a perf map from 'jcmd PID Compiler.perfmap'"
#define UNNAMED_JVM_CODE "[jvm]"
#define UNNAMED_JVM_NOTE UNNAMED_JVM_CODE " is the code of a JVM that profd could not read; its stacks need " JVM_FLAGS

/* The file of the frames that were read: methods, each with its class, and the JVM's own stubs. */
#define JAVA_MODULE "[java]"
