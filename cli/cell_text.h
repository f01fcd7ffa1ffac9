/* Values as text, for listings and exports. */
#pragma once

#include "reader.h"

void write_number(FILE *out, const struct cell *cell);
void write_hex(FILE *out, const struct cell *cell);
/* In quotes. Bad UTF-8 becomes U+FFFD, and nothing in it acts on a terminal. */
void write_json_text(FILE *out, const char *text, size_t length);
void write_json_cell(FILE *out, const struct cell *cell);
