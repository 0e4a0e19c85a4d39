/* A repository's layout, any part of which an earlier sandbox may have forged. */
#include "sandbox/git.h"
#include "unit.h"

#define AUTO_REPOSITORY CLEANUP(repository_free)

static struct repository inspect(const char *scratch, const char *name)
{
	AUTO_FREE char *workspace = path_join(scratch, name);
	struct repository repository = { 0 };

	repository_inspect(&repository, workspace, scratch);
	return repository;
}

static bool protects(const struct repository *repository, const char *scratch, const char *name)
{
	AUTO_FREE char *wanted = path_join(scratch, name);

	vec_each(path, &repository->sensitive) {
		AUTO_FREE char *resolved = path_resolve(*path, NULL);

		if (!strcmp(resolved, wanted))
			return true;
	}
	return false;
}

static void finds_all_that_git_would_run(void **state)
{
	static const char *const sensitive[] = { "w/.git/hooks",
						 "w/.git/config",
						 "w/.git/commondir",
						 "w/my hooks",
						 "w/extra",
						 "personal",
						 "w/.git/worktrees/t/gitdir",
						 "w/.git/modules/lib/z/hooks" };
	static const char *const harmless[] = { "w/.git", "w/.git/HEAD", "w/commented", "/dev/null",
						"w/.git/modules/lib/hooks" };
	AUTO_REPOSITORY struct repository none = inspect(*state, "w"), repository = { 0 };

	assert_int_equal(none.sensitive.count, 0);
	put_file(
		"w/.git/config",
		"[core]\r\n\tHOOKSPATH = \"my hooks\"\r\n\thooksPath=/dev/null\n"
		"#\thooksPath = commented\n[include]\n\tpath = ../extra ; note\n\tpath = ~/personal\n\tpath =\n");
	put_file("w/.git/worktrees/t/HEAD", "");
	put_file("w/.git/modules/lib/z/HEAD", "");
	repository = inspect(*state, "w");
	assert_null(repository.outside);
	each(name, sensitive) check(protects(&repository, *state, *name), "%s", *name);
	each(name, harmless) check(!protects(&repository, *state, *name), "%s", *name);
}

static void believes_a_git_file_only_if_its_target_points_back(void **state)
{
	static const struct {
		const char *workspace, *marker, *outside;
	} rows[] = {
		{ "tree", "gitdir: ../main/.git/worktrees/t\r\n", "main/.git" },
		{ "main/sub", "gitdir: ../.git/modules/sub\n", "main/.git/modules/sub" },
		{ "forged", "gitdir: ../main/.git/worktrees/t\n" },
		{ "forged", "gitdir: ../main/.git/modules/sub\n" },
		{ "forged", "gitdir: ../main/.git\n" },
		{ "forged", "gitdir: own/worktrees/t\n" },
		{ "forged", "gitdir: /\n" },
		{ "forged", "gitdir: loop\n" },
		{ "forged", "gitdir: " },
		{ "forged", "" },
		{ "above/w", "gitdir: ..\n" },
	};

	put_file("main/.git/HEAD", "ref: refs/heads/main\n");
	put_file("main/.git/worktrees/t/gitdir", "../../../../tree/.git\n");
	put_file("main/.git/modules/sub/config", "[core]\n\tworktree = ../../../sub\n");
	put_file("forged/own/HEAD", "ref: refs/heads/main\n");
	put_file("forged/own/worktrees/t/gitdir", "../../../.git\n");
	put_file("forged/own/worktrees/t/commondir", "../../../../main/.git\n");
	put_file("above/config", "[core]\n\tworktree = w\n");
	assert_int_equal(symlink("loop", "forged/loop"), 0);
	each(row, rows)
	{
		AUTO_FREE char *marker = path_join(row->workspace, ".git");
		AUTO_FREE char *outside = row->outside ? path_join(*state, row->outside) : NULL;
		AUTO_REPOSITORY struct repository repository = { 0 };

		put_file(marker, row->marker);
		repository = inspect(*state, row->workspace);
		check_text(TAKE(repository.outside), outside);
		check(protects(&repository, *state, marker), "%s", row->marker);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(finds_all_that_git_would_run),
		scratch_test(believes_a_git_file_only_if_its_target_points_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
