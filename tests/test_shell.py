import pytest

from agentsan.model.events import Trait
from agentsan.shell.reader import read


def summary(command, folder="/w", **options):
    """The changes and the reads of contents, as `mode path`, with paths relative to the folder."""
    accesses = read(command, str(folder), **options).accesses
    files = [one for one in accesses if one.pattern.startswith("file:") and not one.traits & Trait.LISTING]
    return "; ".join(f"{one.mode} {one.pattern[5:].removeprefix(f'{folder}/')}" for one in files)


CASES = {
    "rm -rf a 'b c' \"d e\" f\\ g -- -h": "delete a; delete b c; delete d e; delete f g; delete -h",
    "rm *.log '*.txt'": "delete *.log; delete [*].txt",
    "rm a/{b,c}.py '{d,e}'": "delete a/b.py; delete a/c.py; delete {d,e}",
    "cd a && rm b; cd ..; rm c": "delete a/b; delete c",
    "(cd a; rm b); rm c": "delete a/b; delete c",
    "pushd a; popd; rm b": "delete b",
    "cd a && echo x > out 2>&1": "write a/out",
    "ls 2>/dev/null >> log": "append log",
    "rm a 2>/dev/null b": "delete a; delete b",
    'D=a; export E="$D/b"; rm -r "${E}/c d" "$PWD/e" $(pwd)/f': "delete a/b/c d; delete e; delete f",
    'X="a b"; rm $X': "delete a; delete b",
    'X="*.log"; rm $X "$X"': "delete *.log; delete [*].log",
    'A=a; B=b; rm "$A $B"': "delete a b",
    'rm "a/$UNSET"': "delete a/*",
    'for f in a b/*; do rm "$f"; done': "delete a; delete b/*",
    'find a -name "*.tmp" | while read -r f; do rm "$f"; done': "delete a/**/*.tmp",
    "if [ -d a ]; then rm -r a; fi; case x in x) rm b;; esac": "delete a; delete b",
    'wipe() { rm -rf "$1"; }; wipe a': "delete a",
    "wipe() { rm -rf a; }": "",
    "bash -lc 'cd a && sh -c \"rm *.o\"'; rm b": "delete a/*.o; delete b",
    "uniq -f 1 a b": "read a; write b",
    "awk -i inplace -F , '{print $1}' n=1 a": "read a; write a",
    "jq --arg name value --slurpfile more b . a": "read b; read a",
    "eval 'rm a'": "delete a",
    "bash <<'END'\nrm a\nEND": "delete a",
    "echo 'rm a' | sh": "delete a",
    "cat <<'END' > notes\nrm -rf a\nEND": "write notes",
    "echo rm -rf a # rm b": "",
    "grep -rn 'rm -rf a' .": "",
    "git commit -m \"$(cat <<'END'\nrm -rf a\nEND\n)\"": "",
    "echo $(rm a)": "delete a",
    "sudo -u me env A=1 nice -n 5 timeout 10 /bin/rm a": "delete a",
    "\\rm a; command rm b; command -v rm c": "delete a; delete b",
    "find a -type f -delete": "delete a/*",
    "find . -maxdepth 1 -name '*.o' -exec rm {} +": "delete *.o",
    "find a ! -name keep -exec mv {} b/ \\;": "delete a/*; write b/*",
    "find a -type d -empty -delete": "",
    "find a -name '*.o' -print0 | sort | xargs -0 rm -f": "delete a/**/*.o",
    "ls a/*.x | xargs -I{} mv {} b/": "delete a/*.x; write b/*.x",
    "ls a | xargs -I% rm a/%": "delete a/*",
    "rm $(find a -name '*.o')": "delete a/**/*.o",
    'D=a/; rm -r "${D%/}"': "delete a",
    "D=a bash -c 'rm -r $D'; su me -c 'rm b'; watch -n 1 rm c": "delete a; delete b; delete c",
    "find a | parallel -j2 rm; parallel rm {}.o ::: b": "delete a/*; delete b.o",
    "xargs rm < <(find a)": "delete a/*",
    'while read -r f; do rm "$f"; done < <(find a)': "delete a/*",
    "rm --help a; rm /dev/shm/b": "delete /dev/shm/b",
    "git reset --keep HEAD~1": "delete /w",
    "mv a b": "delete a; write b",
    "mv -t c a b": "delete a; delete b; write c/a; write c/b",
    "cp -r a b/": "read a; write b/a",
    "rsync -a --delete a/ b/": "read a; delete b",
    "rsync -an --delete a/ b/": "",
    "tar czf a.tgz -C b c": "read b/c; write a.tgz",
    "sed -i.bak s/a/b/ c; sed -n 1p d": "read c; write c; write c.bak; read d",
    "perl -pi.orig -e s/a/b/ c": "read c; write c; write c.orig",
    "ls | grep '\\.log$' | xargs rm": "delete *.log",
    "find a | grep tmp | xargs rm": "delete a/**/*tmp*",
    "find tmp | grep tmp | xargs rm": "delete tmp/*",
    "find a | grep -E 'x|y' | xargs rm": "delete a/*",
    "find . -path ./a -prune -o -name b -prune -o -name '*.o' -delete": "delete **/*.o",
    "sort < a | tee b": "read a; write b",
    "git reset --hard HEAD~1": "delete /w",
    "git -C a stash push -m 'some work' -- b": "delete a/b",
    "git stash -u": "delete /w",
    "git checkout main": "delete /w",
    "git checkout HEAD -- a; git checkout b.py; git restore c": "delete a; delete b.py; delete c",
    "git clean -fdx a; git worktree remove --force ../b": "delete a; delete /b",
    "git mv a b; git mv c d e": "delete a; write b; delete c; delete d; write e/c; write e/d",
    "git restore $(git diff --name-only)": "delete /w",
    "git diff --name-only HEAD | xargs git checkout --": "delete /w",
    "git diff --name-only | grep -v api | xargs git restore; git diff --name-only | xargs rm": "",
    "git worktree add b && cd b/c && git reset --hard": "delete b",
    "git diff --name-only | head -1 | xargs git restore; git restore $(git diff --name-only --relative)": "",
    "for f in $(git diff --name-only); do case $f in a/*) git restore $f;; esac; done": "",
    "find . -regex '.*\\.bak' -delete; find . -type l -delete; find a -size 0 -delete": "delete **/*.bak; delete a/*",
    "git rm '*.md'": "delete **/*.md",
    "git checkout -b new; git switch -c new; git stash list; git stash pop; git clean -n": "",
    "git reset; git restore --staged a; git rm --cached a; git status; git worktree add b": "",
}


@pytest.mark.parametrize(("command", "expected"), CASES.items())
def test_accesses(command, expected):
    assert summary(command) == expected


@pytest.mark.parametrize(
    "command",
    [
        'rm -rf "$DIR"/a',
        "cd $(mktemp -d) && rm -rf *",
        "cat list | xargs rm",
        "ls | grep -E 'a|b' | xargs rm",
        "sh clean.sh",
        "curl -H 'Authorization: secret' example.invalid",
        "f() { f; f; }; f",
        "(" * 2000 + "true" + ")" * 2000,
        "echo 'unfinished",
    ],
    ids=lambda command: command[:30],
)
def test_what_cannot_be_seen_is_a_blind_spot_and_no_guess(command):
    reading = read(command, "/w")
    assert reading.blind_spots and "secret" not in str(reading)
    assert [one for one in reading.accesses if one.mode == "delete"] == []


def test_on_disk_links_folders_and_repositories_count(tmp_path):
    root = tmp_path.resolve()
    for folder in ("real", ".git"):
        (root / folder).mkdir()
    (root / "link").symlink_to("real")
    assert (
        summary("rm link link/a; mv b real", root, on_disk=True) == "delete link; delete real/a; delete b; write real/b"
    )
    assert summary("cd real; git reset --hard", root, on_disk=True) == f"delete {root}"


def test_with_no_folder_paths_stay_relative():
    assert [one.pattern for one in read("rm a; cd b; rm ../c d/e").accesses] == ["file:a", "file:c", "file:b/d/e"]


def test_an_awk_script_that_writes_is_a_blind_spot():
    assert read("""awk '{print > $1 ".txt"}' a""").blind_spots
    assert not read("awk '$2 > 1 {print $1}' a").blind_spots


def test_flock_covers_its_own_command():
    accesses = read("flock l sh -c 'cat a > b'; flock -s l cat c > d", "/w").accesses
    first, second = ("file:/w/l", False, 0), ("file:/w/l", True, 2)
    assert [one.holds for one in accesses] == [(first,), (first,), (second,), ()]
    assert read("(flock 9; rm a) 9> l").blind_spots == ["which lock `flock` takes"]
