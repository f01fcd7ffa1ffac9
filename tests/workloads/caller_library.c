/* A library that only calls back. Its two builds differ in one name, and so have the same
 * addresses.
 */
void call(void (*back)(void));

__attribute__((noinline)) static void CALLER(void (*back)(void)) {
    back();
    __asm__ volatile("");
}

void call(void (*back)(void)) {
    CALLER(back);
    __asm__ volatile("");
}
