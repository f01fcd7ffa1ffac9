/* Completion for shells. Each shell's script only passes the command line to `gpuctl --complete`,
 * so what is offered comes from the tables of the very gpuctl that will be run. */
#pragma once

#include "arguments.h"

/* Answers `gpuctl --complete WORD...`: what may stand for the last word, which is being typed. The
 * shell matches the answers against it, or against what follows "--option=". A line is one of:
 *   WORD, a tab, and a description that may be empty
 *   :files, or :directories
 *   :command N, where the Nth WORD begins a command of its own
 * `verbs` ends with one that has no name. */
void completion_offer(const struct verb *verbs, int count, char **words);

/* The verb that prints a shell's script. */
int command_completion(const struct arguments *arguments);
