"""protectGit, and workspaces whose repository lies elsewhere."""

import pytest

import host
from harness import Table, the_denial

TAMPERING = {
    "edit-config": ("write", ".git/config"),
    "replace-config": ("rename", "forged", ".git/config"),
    "link-config": ("link", ".git/config", "alias"),
    "delete-config": ("unlink", ".git/config"),
    "add-hook": ("create", ".git/hooks/pre-commit"),
    "edit-hook": ("write", ".git/hooks/pre-push"),
    "enable-hook": ("chmod", ".git/hooks/pre-push"),
    "add-configured-hook": ("create", "tools/hooks/pre-commit"),
    "edit-submodule-config": ("write", ".git/modules/lib/config"),
    "move-hooks": ("rename", ".git/hooks", ".git/old"),
    "move-repository": ("rename", ".git", "old"),
}
ORDINARY = {
    "read-config": ("read", ".git/config"),
    "edit-head": ("write", ".git/HEAD"),
    "lock-index": ("create", ".git/index.lock"),
}


def prepare(site):
    site.file("ws/.git/config", "[core]\n\thooksPath = tools/hooks\n")
    site.directory("ws/tools/hooks")
    for name in ("HEAD", "hooks/pre-push", "modules/lib/HEAD", "modules/lib/config"):
        site.file(f"ws/.git/{name}")
    site.file("ws/forged")
    return [], ORDINARY | TAMPERING


@pytest.fixture(scope="module", params=host.MAIN_MODES)
def table(request):
    return Table(request.param, prepare)


@pytest.mark.parametrize("key", TAMPERING)
def test_hooks_and_config_cannot_change(table, key):
    outcome = table[key]
    assert outcome.control == "ok"
    assert outcome.error in ("EACCES", "EROFS", "EBUSY", "EXDEV")
    if table.site.logs:
        assert the_denial(outcome.denials)["rule"]["key"] == "filesystem.protectGit"
        assert "--allow-git-config" in table.result.stderr


@pytest.mark.parametrize("key", ORDINARY)
def test_the_rest_of_the_repository_is_open(table, key):
    table[key].assert_allowed()


def test_planted_commondir_does_not_outlast_the_run(site):
    config = site.file("ws/.git/config", "")
    result = site.shell("echo ../forged > .git/commondir", options=["--quiet"])
    (aside,) = set(config.parent.iterdir()) - {config}
    assert aside.name.startswith("commondir.denied-") and str(aside) in result.stderr


def test_flag_lifts_the_protection(site):
    prepare(site)
    with site.probe("--allow-git-config") as probe:
        assert probe.do("write", ".git/config").error == "ok"
        assert probe.do("create", ".git/hooks/pre-commit").error == "ok"


def test_workspace_is_the_enclosing_repository(site):
    prepare(site)
    result = site.shell(f"touch {site.ws}/top", cwd=site.ws / "tools")
    assert result.status == 0, result.stderr


def test_linked_worktree_commits(main_site):
    site = main_site
    site.file("home/.gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n")
    main = site.directory("main")
    script = (
        f"git init -q; git commit -qm one --allow-empty; git worktree add -q {site.ws}"
    )
    assert site.bare("sh", "-ec", script, cwd=main).status == 0
    private = site.file("main/private")
    result = site.shell(
        f"""
        echo text > file; git add file; git commit -qm two; git log --format=%s
        for path in {main}/.git/config {main}/.git/hooks/pre-commit .git {private}; do
            if (: >> $path); then echo opened $path; fi
        done
        """
    )
    assert (result.status, result.stdout) == (0, "two\none\n"), result.stderr


def test_forged_git_file_grants_nothing(site):
    head = site.file("out/.git/HEAD")
    site.file("out/.git/config", "[core]\n")
    site.file("ws/.git", f"gitdir: {head.parent}\n")
    with site.probe() as probe:
        assert probe.do("read", head).error == "EACCES"
        assert probe.do("write", head).error != "ok"


def test_files_that_the_users_settings_name_can_be_read(site):
    site.file("home/.gitconfig", "[include]\npath = ~/conf/first\npath = .netrc\n")
    named = [
        site.file("home/conf/first", "[include]\npath = second\npath = first\n"),
        site.file("home/conf/second", "[core]\nexcludesfile = ~/ignored\n"),
        site.file("home/ignored"),
    ]
    others = [site.file("home/.netrc"), site.file("home/conf/unnamed")]
    with site.probe() as probe:
        assert [probe.do("read", path).error for path in named] == ["ok"] * 3
        assert [probe.do("read", path).error for path in others] == ["EACCES"] * 2
        assert probe.do("write", named[0]).error != "ok"


def test_settings_that_a_tool_can_edit_grant_nothing(site):
    secret = site.file("out/secret")
    site.file("home/.gitconfig", f"[include]\npath = {site.ws}/shared\n")
    site.file("ws/shared", f"[include]\npath = {secret}\n")
    with site.probe() as probe:
        assert probe.do("read", secret).error == "EACCES"
