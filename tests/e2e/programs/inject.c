/*
 * Usage: inject REPORT TOOL DAEMON PROCESS SYSCALL NTH ERRNO COMMAND...
 *
 * Runs COMMAND, and makes one syscall fail: the NTH with the number SYSCALL that PROCESS makes.
 * COMMAND is the process "0", its second child "0.2", and so on. DAEMON, unless 0, is the id of a
 * process that is followed too, as "d". With ERRNO 0 the process is killed instead.
 *
 * It stops following once some process executes the program TOOL, and ends with COMMAND's status
 * once no descendant is left. REPORT gets a line for the call that failed, or with NTH 0 for each
 * call: the process, the syscall, its NTH, and its path if it seems to have one. The process that
 * becomes TOOL gets a line with the syscall -1.
 */
#include <ctype.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_PROCESSES 256
#define MAX_SYSCALLS 1024
#define EXIT_BROKEN 99
#define OPTIONS                                                                                    \
	(PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE |  \
	 PTRACE_O_TRACEEXEC)

struct process {
	pid_t pid;
	char name[64]; /* empty until its parent's event has come */
	bool parked;   /* it has stopped before that */
	bool failing;
	int children;
	int calls[MAX_SYSCALLS];
};

static struct {
	const char *process;
	long syscall, nth, error;
} fault;

static struct process processes[MAX_PROCESSES];
static size_t process_count;
static const char *tool;
static FILE *report;
static bool following = true;

static long must(long result, const char *what)
{
	if (result < 0) {
		perror(what);
		exit(EXIT_BROKEN);
	}
	return result;
}

static struct process *process_of(pid_t pid)
{
	for (size_t i = 0; i < process_count; i++)
		if (processes[i].pid == pid)
			return &processes[i];
	must(process_count < MAX_PROCESSES ? 0 : -1, "too many processes");
	processes[process_count].pid = pid;
	return &processes[process_count++];
}

static void resume(const struct process *process, long signal)
{
	ptrace(following || process->failing ? PTRACE_SYSCALL : PTRACE_DETACH, process->pid, 0,
	       signal);
}

/* Each process is let go at its next stop. An idle daemon might never come to one. */
static void stop_following(void)
{
	for (size_t i = 0; following && i < process_count; i++)
		if (processes[i].parked)
			ptrace(PTRACE_DETACH, processes[i].pid, 0, 0);
		else if (*processes[i].name == 'd')
			ptrace(PTRACE_INTERRUPT, processes[i].pid, 0, 0);
	following = false;
}

/* At a call's entry, turns it into none. At its exit, sets the error. */
static void tamper(pid_t pid, bool entry)
{
	struct user_regs_struct registers;
	struct iovec all = { &registers, sizeof(registers) };

	ptrace(PTRACE_GETREGSET, pid, NT_PRSTATUS, &all);
#ifdef __aarch64__
	if (entry)
		ptrace(PTRACE_SETREGSET, pid, NT_ARM_SYSTEM_CALL,
		       &(struct iovec){ &(int){ -1 }, sizeof(int) });
	registers.regs[0] = -fault.error;
#else
	if (entry)
		registers.orig_rax = -1;
	registers.rax = -fault.error;
#endif
	ptrace(PTRACE_SETREGSET, pid, NT_PRSTATUS, &all);
}

static bool read_name(pid_t pid, uint64_t address, char *name, size_t size)
{
	size_t length = 0;

	memset(name, 0, size);
	process_vm_readv(pid, &(struct iovec){ name, size - 1 }, 1,
			 &(struct iovec){ (void *)address, size - 1 }, 1, 0);
	while (isgraph((unsigned char)name[length]))
		length++;
	return length > 2 && !name[length];
}

static void describe(const struct process *process, const struct __ptrace_syscall_info *call)
{
	char path[100];
	bool named = read_name(process->pid, call->entry.args[0], path, sizeof(path)) ||
		     read_name(process->pid, call->entry.args[1], path, sizeof(path));

	fprintf(report, "%s %d %d %s\n", process->name, (int)call->entry.nr,
		process->calls[call->entry.nr], named ? path : "");
	fflush(report);
}

static void on_call(struct process *process)
{
	struct __ptrace_syscall_info call = { 0 };

	ptrace(PTRACE_GET_SYSCALL_INFO, process->pid, sizeof(call), &call);
	if (call.op == PTRACE_SYSCALL_INFO_EXIT && process->failing) {
		tamper(process->pid, false);
		process->failing = false;
		stop_following();
	}
	if (!following || call.op != PTRACE_SYSCALL_INFO_ENTRY || call.entry.nr >= MAX_SYSCALLS)
		return;
	process->failing = ++process->calls[call.entry.nr] == fault.nth &&
			   (long)call.entry.nr == fault.syscall &&
			   !strcmp(process->name, fault.process);
	if (process->failing || !fault.nth)
		describe(process, &call);
	/* Linux frees the descriptor whatever close() returns. */
	if (process->failing && call.entry.nr != SYS_close)
		tamper(process->pid, true);
	if (process->failing && !fault.error)
		kill(process->pid, SIGKILL);
}

static void on_fork(struct process *parent)
{
	char name[sizeof(parent->name)];
	struct process *child;
	unsigned long pid = 0;

	ptrace(PTRACE_GETEVENTMSG, parent->pid, 0, &pid);
	child = process_of((pid_t)pid);
	snprintf(name, sizeof(name), "%.50s.%d", parent->name, ++parent->children);
	memcpy(child->name, name, sizeof(name));
	if (child->parked)
		resume(child, 0);
	child->parked = false;
}

static void on_exec(const struct process *process)
{
	char link[32], program[PATH_MAX] = "";

	snprintf(link, sizeof(link), "/proc/%d/exe", process->pid);
	if (readlink(link, program, sizeof(program) - 1) < 0 || strcmp(program, tool) != 0)
		return;
	if (!fault.nth)
		dprintf(fileno(report), "%s -1 0 \n", process->name);
	stop_following();
}

static void on_stop(struct process *process, int status)
{
	int event = status >> 16, signal = WSTOPSIG(status);

	process->parked = following && !*process->name;
	if (signal == (SIGTRAP | 0x80))
		on_call(process);
	else if (event == PTRACE_EVENT_EXEC)
		on_exec(process);
	else if (event && event != PTRACE_EVENT_STOP)
		on_fork(process);
	if (!process->parked)
		resume(process, event || signal & 0x80 ? 0 : signal);
}

static void follow(pid_t pid, char name)
{
	*process_of(pid)->name = name;
	must(ptrace(PTRACE_SEIZE, pid, 0, OPTIONS), "ptrace");
}

/* INJECT_UID lets root follow a daemon, and the command be another user's all the same. */
static pid_t start(char **command)
{
	const char *user = getenv("INJECT_UID");
	uid_t uid = user ? (uid_t)strtoul(user, NULL, 10) : 0;
	int gate[2];
	pid_t child;
	char byte;

	must(pipe2(gate, O_CLOEXEC), "pipe");
	child = must(fork(), "fork");
	if (child == 0) {
		close(gate[1]);
		if (uid)
			must(setgroups(0, NULL) ?: setgid(uid) ?: setuid(uid), "INJECT_UID");
		must(read(gate[0], &byte, 1), "read");
		must(execv(command[0], command), command[0]);
	}
	follow(child, '0');
	close(gate[1]);
	return child;
}

int main(int argc, char **argv)
{
	int status, outcome = EXIT_BROKEN;
	pid_t daemon, command, pid;

	report = argc > 8 ? fopen(argv[1], "we") : NULL;
	must(report ? prctl(PR_SET_CHILD_SUBREAPER, 1) : -1, "inject");
	tool = argv[2];
	daemon = (pid_t)strtol(argv[3], NULL, 10);
	fault.process = argv[4];
	fault.syscall = strtol(argv[5], NULL, 10);
	fault.nth = strtol(argv[6], NULL, 10);
	fault.error = strtol(argv[7], NULL, 10);
	if (daemon) {
		follow(daemon, 'd');
		ptrace(PTRACE_INTERRUPT, daemon, 0, 0);
	}
	command = start(argv + 8);
	close(STDIN_FILENO);
	close(STDOUT_FILENO);
	while ((pid = waitpid(-1, &status, __WALL)) > 0) {
		if (WIFSTOPPED(status)) {
			on_stop(process_of(pid), status);
		} else if (pid == command) {
			outcome = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
			if (daemon)
				stop_following();
		}
	}
	return outcome;
}
