/* What an option's value or an operand may be, printed as completion.h describes. It is read off
 * the words that --help shows for them, so a new row of a table needs nothing here. */
#pragma once

#include "option_table.h"

void values_offer(const char *word, size_t length, const char *description);
void values_offer_for_option(const struct option_row *row);
/* `given` is the number of operands before this one. */
void values_offer_for_operand(const struct verb *verb, int given);
