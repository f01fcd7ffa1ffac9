#include "completion.h"

#include "values.h"

#include <string.h>

/* What the words before the last have come to. */
struct place {
    const struct verb *verb;
    const char *family;              /* the first word of a verb that has two */
    const struct option_row *option; /* which still lacks its value */
    int operands;
    bool past_dashes;
};

/* Returns the next word of a verb's name, or NULL if the verb is not of that family. */
static const char *after_family(const char *name, const char *family) {
    if (!family)
        return name;
    size_t length = strlen(family);
    return strncmp(name, family, length) == 0 && name[length] == ' ' ? name + length + 1 : NULL;
}

static void offer_verbs(const struct verb *verbs, const char *family) {
    const char *last = "";
    for (const struct verb *verb = verbs; verb->name; verb++) {
        const char *name = after_family(verb->name, family);
        if (!name)
            continue;
        size_t length = strcspn(name, " ");
        if (strncmp(name, last, length + 1) != 0)
            values_offer(name, length, name[length] ? "" : verb->summary);
        last = name;
    }
}

static void offer_options(const struct verb *verb) {
    for (const struct option_row *row = option_rows; row->name; row++) {
        char spelling[64];
        snprintf(spelling, sizeof(spelling), "--%s", row->name);
        if (row->group & verb->options)
            values_offer(spelling, strlen(spelling), row->help);
    }
}

/* Finds "-o", "--output" and "--output=x", if that takes a value. */
static const struct option_row *find_option(const struct verb *verb, const char *word) {
    unsigned groups = verb ? verb->options : OPTIONS_DAEMON;
    size_t length = strcspn(word, "=");
    for (const struct option_row *row = option_rows; row->name; row++) {
        bool named = word[1] == '-' ? length == strlen(row->name) + 2 &&
                                          strncmp(word + 2, row->name, length - 2) == 0
                                    : length == 2 && word[1] == (int)row->id;
        if (named && row->value && row->group & groups)
            return row;
    }
    return NULL;
}

static void take_verb(const struct verb *verbs, const char *word, struct place *place) {
    if (strcmp(word, "help") == 0)
        return;
    for (const struct verb *verb = verbs; verb->name; verb++) {
        const char *name = after_family(verb->name, place->family);
        if (name && strcmp(name, word) == 0)
            place->verb = verb;
    }
    place->family = word;
}

/* A verb that takes nothing but a command needs no "--" before it. */
static bool begins_command(const struct place *place, const char *word) {
    const char *usage = place->verb ? place->verb->operands : NULL;
    return usage && strstr(usage, "COMMAND") && !place->option &&
           (place->past_dashes || (*word != '-' && strstr(usage, "[--]")));
}

static void take_word(const struct verb *verbs, const char *word, struct place *place) {
    if (place->option) {
        /* Bash makes three words of --option=value. */
        if (strcmp(word, "=") != 0)
            place->option = NULL;
    } else if (*word == '-' && !place->past_dashes) {
        place->past_dashes = strcmp(word, "--") == 0;
        place->option = strchr(word, '=') ? NULL : find_option(place->verb, word);
    } else if (place->verb) {
        place->operands++;
    } else {
        take_verb(verbs, word, place);
    }
}

void completion_offer(const struct verb *verbs, int count, char **words) {
    struct place place = {NULL};
    for (int i = 0; i < count; i++) {
        if (begins_command(&place, words[i])) {
            printf(":command %d\n", i + 1);
            return;
        }
        if (i < count - 1)
            take_word(verbs, words[i], &place);
    }

    const char *typed = count ? words[count - 1] : "";
    bool is_option = *typed == '-' && !place.past_dashes;
    if (!place.option && is_option && strchr(typed, '='))
        place.option = find_option(place.verb, typed);
    if (place.option)
        values_offer_for_option(place.option);
    else if (is_option && place.verb)
        offer_options(place.verb);
    else if (is_option)
        fputs(place.family ? "--help\t\n" : "--help\t\n--version\t\n", stdout);
    else if (place.verb)
        values_offer_for_operand(place.verb, place.operands);
    else
        offer_verbs(verbs, place.family);
}
