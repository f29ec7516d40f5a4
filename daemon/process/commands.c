#include "process/commands.h"

#include "base/clock.h"

/* Samples that wait for a file mostly get their labels within this time. */
#define KEPT_NS (5 * NS_PER_S)

typedef struct Command {
    ProgramRun run;
    uint64_t ended_ns; /* or 0 */
    char text[];
} Command;

void commands_release(Commands *commands)
{
    MAP_EACH(Command, command, &commands->by_run)
        free(command);
    map_release(&commands->by_run);
}

void commands_set(Commands *commands, ProgramRun run, const char *text)
{
    commands->by_run.key_size = sizeof run;
    Command *command = malloc(sizeof *command + strlen(text) + 1);
    if (!command)
        return;
    *command = (Command){.run = run};
    memcpy(command->text, text, strlen(text) + 1);
    free(map_remove(&commands->by_run, &run));
    if (map_put(&commands->by_run, command) < 0)
        free(command);
}

const char *commands_get(const Commands *commands, ProgramRun run)
{
    const Command *command = map_get(&commands->by_run, &run);
    return command ? command->text : "";
}

void commands_end(Commands *commands, ProgramRun run, uint64_t time_ns)
{
    Command *command = map_get(&commands->by_run, &run);
    if (command)
        command->ended_ns = time_ns;
}

static bool free_if_past(void *object, void *context)
{
    Command *command = object;
    if (!command->ended_ns || command->ended_ns + KEPT_NS > *(const uint64_t *)context)
        return false;
    free(command);
    return true;
}

void commands_sweep(Commands *commands, uint64_t time_ns)
{
    map_filter(&commands->by_run, free_if_past, &time_ns);
}
