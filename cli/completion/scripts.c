#include "completion.h"

#include "message.h"

#include <string.h>

extern const char gpuctl_bash[], gpuctl_zsh[], gpuctl_fish[];

static const struct {
    const char *shell;
    const char *text;
} scripts[] = {{"bash", gpuctl_bash}, {"zsh", gpuctl_zsh}, {"fish", gpuctl_fish}};

int command_completion(const struct arguments *arguments) {
    for (size_t i = 0; arguments->count == 1 && i < ARRAY_SIZE(scripts); i++) {
        if (strcmp(arguments->words[0], scripts[i].shell) == 0) {
            fputs(scripts[i].text, stdout);
            return EXIT_SUCCESS;
        }
    }
    return say_usage(arguments->verb, "give one shell: bash, zsh or fish");
}
