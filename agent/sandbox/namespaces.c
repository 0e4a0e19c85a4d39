/* Enters namespaces, keeping the caller's own user and group. */
#include "sandbox/namespaces.h"

#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"

static int map_self(uid_t uid, gid_t gid)
{
	int code = write_setting(AT_FDCWD, "/proc/self/setgroups", "deny");

	if (code == 0)
		code = write_setting(AT_FDCWD, "/proc/self/uid_map", "%u %u 1", uid, uid);
	return code < 0 ? code : write_setting(AT_FDCWD, "/proc/self/gid_map", "%u %u 1", gid, gid);
}

static int raise_loopback(void)
{
	AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ifreq request = { .ifr_name = "lo", .ifr_flags = IFF_UP };

	return fd < 0 || ioctl(fd, SIOCSIFFLAGS, &request) < 0 ? last_error() : 0;
}

int namespaces_enter(const struct namespaces *wanted, struct error *error)
{
	uid_t uid = geteuid();
	gid_t gid = getegid();
	int code;

	if (!wanted->mount)
		return 0;
	if (unshare(CLONE_NEWNS | CLONE_NEWIPC | (wanted->user ? CLONE_NEWUSER : 0) |
		    (wanted->network ? CLONE_NEWNET : 0)) < 0)
		return fail_errno(error, "cannot create a %s namespace",
				  wanted->user ? "user" : "mount");
	code = wanted->user ? map_self(uid, gid) : 0;
	if (code < 0)
		return fail_code(error, code, "cannot map the user into a user namespace");
	/* Nothing that is mounted here shows outside, and the host can still unmount its own. */
	if (mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
		return fail_errno(error, "cannot mount in the new namespace");
	code = wanted->network ? raise_loopback() : 0;
	return code < 0 ? fail_code(error, code, "cannot bring up loopback") : 0;
}
