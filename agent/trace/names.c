/* Tables of names. Bits that none of them covers are shown in hex. */
#include "trace/names.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"

/* It applies if the bits of `mask` are `value`, and then takes them. */
struct name {
	uint32_t mask;
	uint32_t value;
	const char *text;
};

// clang-format off
#define BIT(name) { name, name, #name }
#define FIELD(mask, name) { (uint32_t)(mask), name, #name }
#define ONE(name) { UINT32_MAX, name, #name }
#define NAMES(...) (const struct name[]){ __VA_ARGS__, { 0 } }
#define AT_FLAGS BIT(AT_SYMLINK_NOFOLLOW), BIT(AT_SYMLINK_FOLLOW), BIT(AT_NO_AUTOMOUNT), \
	BIT(AT_EMPTY_PATH), BIT(AT_STATX_FORCE_SYNC), BIT(AT_STATX_DONT_SYNC)

static const struct name *const sets['Z' + 1] = {
	['B'] = NAMES(ONE(SIG_BLOCK), ONE(SIG_UNBLOCK), ONE(SIG_SETMASK)),
	['C'] = NAMES(BIT(CLONE_VM), BIT(CLONE_FS), BIT(CLONE_FILES), BIT(CLONE_SIGHAND),
		BIT(CLONE_PIDFD), BIT(CLONE_PTRACE), BIT(CLONE_VFORK), BIT(CLONE_PARENT),
		BIT(CLONE_THREAD), BIT(CLONE_NEWNS), BIT(CLONE_SYSVSEM), BIT(CLONE_SETTLS),
		BIT(CLONE_PARENT_SETTID), BIT(CLONE_CHILD_CLEARTID), BIT(CLONE_UNTRACED),
		BIT(CLONE_CHILD_SETTID), BIT(CLONE_NEWCGROUP), BIT(CLONE_NEWUTS), BIT(CLONE_NEWIPC),
		BIT(CLONE_NEWUSER), BIT(CLONE_NEWPID), BIT(CLONE_NEWNET), BIT(CLONE_IO),
		FIELD(CSIGNAL, SIGCHLD)),
	['D'] = NAMES(ONE(AF_UNSPEC), ONE(AF_UNIX), ONE(AF_INET), ONE(AF_INET6), ONE(AF_NETLINK),
		ONE(AF_PACKET), ONE(AF_BLUETOOTH), ONE(AF_ALG), ONE(AF_VSOCK)),
	/* SOCK_CLOEXEC, EFD_NONBLOCK and their kind have these values too. */
	['E'] = NAMES(BIT(O_NONBLOCK), BIT(O_DIRECT), BIT(O_CLOEXEC)),
	['F'] = NAMES(ONE(F_DUPFD), ONE(F_GETFD), ONE(F_SETFD), ONE(F_GETFL), ONE(F_SETFL),
		ONE(F_GETLK), ONE(F_SETLK), ONE(F_SETLKW), ONE(F_SETOWN), ONE(F_GETOWN),
		ONE(F_SETOWN_EX), ONE(F_OFD_GETLK), ONE(F_OFD_SETLK), ONE(F_OFD_SETLKW),
		ONE(F_DUPFD_CLOEXEC), ONE(F_SETPIPE_SZ), ONE(F_GETPIPE_SZ), ONE(F_ADD_SEALS),
		ONE(F_GET_SEALS)),
	['G'] = NAMES(BIT(MSG_OOB), BIT(MSG_PEEK), BIT(MSG_TRUNC), BIT(MSG_DONTWAIT), BIT(MSG_EOR),
		BIT(MSG_WAITALL), BIT(MSG_ERRQUEUE), BIT(MSG_NOSIGNAL), BIT(MSG_MORE),
		BIT(MSG_FASTOPEN), BIT(MSG_CMSG_CLOEXEC)),
	['I'] = NAMES(ONE(TCGETS), ONE(TCSETS), ONE(TCSETSW), ONE(TCSETSF), ONE(TIOCGWINSZ),
		ONE(TIOCSWINSZ), ONE(TIOCGPGRP), ONE(TIOCSPGRP), ONE(TIOCSCTTY), ONE(TIOCSTI),
		ONE(FIONREAD), ONE(FIONBIO), ONE(FIOCLEX), ONE(FIONCLEX)),
	['L'] = NAMES(ONE(RLIMIT_CPU), ONE(RLIMIT_FSIZE), ONE(RLIMIT_DATA), ONE(RLIMIT_STACK),
		ONE(RLIMIT_CORE), ONE(RLIMIT_NPROC), ONE(RLIMIT_NOFILE), ONE(RLIMIT_MEMLOCK),
		ONE(RLIMIT_AS)),
	['M'] = NAMES(FIELD(MAP_TYPE, MAP_SHARED), FIELD(MAP_TYPE, MAP_PRIVATE),
		FIELD(MAP_TYPE, MAP_SHARED_VALIDATE), BIT(MAP_FIXED), BIT(MAP_ANONYMOUS),
		BIT(MAP_GROWSDOWN), BIT(MAP_DENYWRITE), BIT(MAP_LOCKED), BIT(MAP_NORESERVE),
		BIT(MAP_POPULATE), BIT(MAP_STACK), BIT(MAP_HUGETLB), BIT(MAP_FIXED_NOREPLACE)),
	['N'] = NAMES(BIT(RENAME_NOREPLACE), BIT(RENAME_EXCHANGE), BIT(RENAME_WHITEOUT)),
	['O'] = NAMES(FIELD(O_ACCMODE, O_RDONLY), FIELD(O_ACCMODE, O_WRONLY),
		FIELD(O_ACCMODE, O_RDWR), BIT(O_CREAT), BIT(O_EXCL), BIT(O_NOCTTY), BIT(O_TRUNC),
		BIT(O_APPEND), BIT(O_NONBLOCK), BIT(O_SYNC), BIT(O_DSYNC), BIT(O_DIRECT),
		BIT(O_NOFOLLOW), BIT(O_NOATIME), BIT(O_CLOEXEC), BIT(O_PATH), BIT(O_TMPFILE),
		BIT(O_DIRECTORY)),
	['P'] = NAMES(ONE(PROT_NONE), BIT(PROT_READ), BIT(PROT_WRITE), BIT(PROT_EXEC)),
	['Q'] = NAMES(BIT(WNOHANG), BIT(WUNTRACED), BIT(WEXITED), BIT(WCONTINUED), BIT(WNOWAIT),
		BIT(__WALL)),
	['R'] = NAMES(ONE(F_OK), BIT(R_OK), BIT(W_OK), BIT(X_OK)),
	['T'] = NAMES(BIT(AT_REMOVEDIR), AT_FLAGS),
	['U'] = NAMES(BIT(AT_EACCESS), AT_FLAGS),
	['W'] = NAMES(ONE(SEEK_SET), ONE(SEEK_CUR), ONE(SEEK_END), ONE(SEEK_DATA), ONE(SEEK_HOLE)),
	['X'] = NAMES(FIELD(FUTEX_CMD_MASK, FUTEX_WAIT), FIELD(FUTEX_CMD_MASK, FUTEX_WAKE),
		FIELD(FUTEX_CMD_MASK, FUTEX_CMP_REQUEUE), FIELD(FUTEX_CMD_MASK, FUTEX_WAKE_OP),
		FIELD(FUTEX_CMD_MASK, FUTEX_WAIT_BITSET), FIELD(FUTEX_CMD_MASK, FUTEX_WAKE_BITSET),
		BIT(FUTEX_PRIVATE_FLAG), BIT(FUTEX_CLOCK_REALTIME)),
	['Y'] = NAMES(FIELD(0xf, SOCK_STREAM), FIELD(0xf, SOCK_DGRAM), FIELD(0xf, SOCK_RAW),
		FIELD(0xf, SOCK_SEQPACKET), BIT(SOCK_CLOEXEC), BIT(SOCK_NONBLOCK)),
};
// clang-format on

static void add_signal(struct buffer *out, int signal)
{
	if (sigabbrev_np(signal))
		BUFFER_ADD(out, "SIG", sigabbrev_np(signal));
	else
		buffer_add_number(out, signal);
}

/* Every one of these arguments is an int to the kernel, which ignores the upper half. */
void names_add_value(struct buffer *out, char set, uint64_t value)
{
	uint32_t taken = 0, left = (uint32_t)value;

	if (set == 'K') {
		add_signal(out, (int)value);
		return;
	}
	for (const struct name *name = sets[(unsigned char)set]; name && name->text; name++) {
		if (name->mask & taken || (left & name->mask) != name->value)
			continue;
		BUFFER_ADD(out, taken ? "|" : "", name->text);
		taken |= name->mask;
	}
	left &= ~taken;
	if (left || !taken) {
		buffer_add_text(out, taken ? "|" : "");
		buffer_add_hex(out, left);
	}
}

void names_add_errno(struct buffer *out, int code)
{
	enum {
		FIRST_INTERNAL = 512
	};
	static const char *const internal[] = { "ERESTARTSYS", "ERESTARTNOINTR", "ERESTARTNOHAND",
						"ENOIOCTLCMD", "ERESTART_RESTARTBLOCK" };
	bool is_internal =
		code >= FIRST_INTERNAL && code < FIRST_INTERNAL + (int)ARRAY_SIZE(internal);
	const char *name = is_internal ? internal[code - FIRST_INTERNAL] : strerrorname_np(code);

	buffer_add_text(out, name ?: "E");
	if (!name)
		buffer_add_number(out, code);
}
