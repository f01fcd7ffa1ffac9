/* The web page's timeline: tracks of bars. page/bars.js reads what this writes. */
#pragma once

#include "analysis/analysis.h"

/* Beyond this many events, short ones are merged with their neighbours. */
#define MAX_EXACT_BARS 3000000

struct html_timeline;

struct html_timeline *html_timeline_new(const struct analysis *analysis);
void html_timeline_free(struct html_timeline *html);

/* A JSON object: its times, and the tracks, names and tasks that the bars refer to. */
void html_timeline_write_json(const struct html_timeline *html, FILE *out);
/* Column after column of variable-length integers. */
void html_timeline_write_bars(struct html_timeline *html, FILE *out);
