/* The child that names native frames: `gpud --symbols-child`, with a socket as descriptor 0.
 *
 * The files are the traced processes' own, and so not to be trusted. It reads them as nobody, and
 * can open nothing. It takes ModuleFile and PlaceQuestion until the other side shuts, and answers
 * each question whose module it can read. */
#pragma once

#define SYMBOLS_CHILD_FLAG "--symbols-child"

_Noreturn void symbols_child_main(void);
