/* The made-up files of runtimes' frames, and what an answer says if it has code that could not be read. */
#pragma once

/* The file of a runtime's functions. As a frame, it stands for one whose name is not known. */
#define JAVA_MODULE "[java]"
#define JAVASCRIPT_MODULE "[javascript]"
#define PERL_MODULE "[perl]"
#define PHP_MODULE "[php]"
#define PYTHON_MODULE "[python]"
#define RUBY_MODULE "[ruby]"
#define DOTNET_MODULE "[dotnet]"

#define SOURCE_OF_BUILT_IN "<built-in>"
#define DOTNET_DYNAMIC_CLASS "DynamicClass."

#define JVM_FLAGS "-XX:+PreserveFramePointer, and a perf map from 'jcmd PID Compiler.perfmap'"
#define UNNAMED_JVM_CODE "[jvm]"
#define UNNAMED_JVM_NOTE UNNAMED_JVM_CODE " is the code of a JVM that profd could not read; its stacks need " JVM_FLAGS

#define UNNAMED_V8_CODE "[v8]"
#define UNNAMED_V8_NOTE                                                                                                \
    UNNAMED_V8_CODE " is WebAssembly, or JavaScript that profd could not read; node names it with --perf-basic-prof"

#define DOTNET_FLAGS "DOTNET_PerfMapEnabled=3"
#define UNNAMED_DOTNET_CODE "[clr]"
#define UNNAMED_DOTNET_NOTE                                                                                            \
    UNNAMED_DOTNET_CODE " is the code of a .NET that profd could not read; its stacks need " DOTNET_FLAGS

#define UNNAMED_LUAJIT_CODE "[luajit]"
#define LUA_NOTE "profd cannot read Lua, so the application's own functions are missing from its stacks; no flag helps"

#define UNNAMED_ERLANG_CODE "[beam]"
#define ERLANG_NOTE                                                                                                    \
    "profd cannot read Erlang or Elixir, so the application's own functions are missing from its stacks, unless it "   \
    "is started with '+JPperf true'"
