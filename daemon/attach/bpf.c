#include "bpf.h"

#include <linux/seccomp.h>

#define MAX_STEPS 200000

/* A 32-bit value, or this. */
#define UNKNOWN INT64_C(-1)

struct machine {
    int64_t a;
    int64_t x;
    int64_t memory[BPF_MEMWORDS];
};

struct run {
    const struct sock_filter *program;
    size_t length;
    int number;
    const uint64_t *arguments;
    long steps;
};

uint32_t bpf_harsher(uint32_t first, uint32_t second) {
    int32_t a = (int32_t)(first & SECCOMP_RET_ACTION_FULL);
    int32_t b = (int32_t)(second & SECCOMP_RET_ACTION_FULL);
    return a <= b ? first : second;
}

static int64_t load_data(const struct run *run, uint32_t offset) {
    if (offset == offsetof(struct seccomp_data, nr))
        return (uint32_t)run->number;
    if (offset == offsetof(struct seccomp_data, arch))
        return arch_seccomp_id;
    if (offset < offsetof(struct seccomp_data, args) || offset >= sizeof(struct seccomp_data))
        return UNKNOWN;
    offset -= offsetof(struct seccomp_data, args);
    uint64_t argument = run->arguments[offset / sizeof(argument)];
    return argument == ANY ? UNKNOWN : (uint32_t)(argument >> (offset % sizeof(argument) * 8));
}

static int64_t load(const struct run *run, const struct machine *machine,
                    const struct sock_filter *step) {
    switch (BPF_MODE(step->code)) {
    case BPF_ABS:
        return load_data(run, step->k);
    case BPF_IMM:
        return step->k;
    case BPF_MEM:
        return machine->memory[step->k % BPF_MEMWORDS];
    case BPF_LEN:
        return sizeof(struct seccomp_data);
    default:
        return UNKNOWN;
    }
}

static int64_t calculate(int operation, int64_t left, int64_t right) {
    if (left == UNKNOWN || right == UNKNOWN)
        return operation == BPF_AND && (!left || !right) ? 0 : UNKNOWN;
    uint32_t a = (uint32_t)left;
    uint32_t b = (uint32_t)right;
    switch (operation) {
    case BPF_ADD:
        return a + b;
    case BPF_SUB:
        return a - b;
    case BPF_AND:
        return a & b;
    case BPF_OR:
        return a | b;
    case BPF_XOR:
        return a ^ b;
    case BPF_LSH:
        return a << b % 32;
    case BPF_RSH:
        return a >> b % 32;
    default:
        return UNKNOWN;
    }
}

static bool holds(int comparison, int64_t left, int64_t right) {
    return comparison == BPF_JEQ   ? left == right
           : comparison == BPF_JGT ? left > right
           : comparison == BPF_JGE ? left >= right
                                   : (left & right) != 0;
}

/* Jumps only go forward, so this ends. It follows both ways where it cannot tell. */
static uint32_t run_from(struct run *run, struct machine machine, size_t at) {
    uint32_t answer = SECCOMP_RET_ALLOW;
    while (at < run->length && run->steps++ < MAX_STEPS) {
        const struct sock_filter *step = &run->program[at++];
        int64_t operand = BPF_SRC(step->code) == BPF_X ? machine.x : step->k;
        switch (BPF_CLASS(step->code)) {
        case BPF_LD:
            machine.a = load(run, &machine, step);
            break;
        case BPF_LDX:
            machine.x = load(run, &machine, step);
            break;
        case BPF_ST:
        case BPF_STX:
            machine.memory[step->k % BPF_MEMWORDS] = step->code == BPF_ST ? machine.a : machine.x;
            break;
        case BPF_ALU:
            machine.a = calculate(BPF_OP(step->code), machine.a, operand);
            break;
        case BPF_MISC:
            machine.a = machine.x = BPF_MISCOP(step->code) == BPF_TAX ? machine.a : machine.x;
            break;
        case BPF_JMP:
            if (BPF_OP(step->code) == BPF_JA) {
                at += step->k;
            } else if (machine.a == UNKNOWN || operand == UNKNOWN) {
                answer = bpf_harsher(answer, run_from(run, machine, at + step->jt));
                at += step->jf;
            } else {
                at += holds(BPF_OP(step->code), machine.a, operand) ? step->jt : step->jf;
            }
            break;
        default:
            operand = BPF_RVAL(step->code) == BPF_A ? machine.a : step->k;
            return bpf_harsher(answer,
                               operand == UNKNOWN ? SECCOMP_RET_KILL_PROCESS : (uint32_t)operand);
        }
    }
    return SECCOMP_RET_KILL_PROCESS;
}

uint32_t bpf_run(const struct sock_filter *program, size_t length, int number,
                 const uint64_t arguments[CALL_ARGUMENTS]) {
    return run_from(&(struct run){program, length, number, arguments}, (struct machine){0}, 0);
}
