"""`allo-like run`, as a user starts it."""

import textwrap

import pytest


@pytest.fixture
def run(tmp_path, command):
    def run_script(text, *arguments):
        (tmp_path / "script.py").write_text(textwrap.dedent(text).lstrip())
        return command("run", "script.py", *arguments)

    return run_script


def printed(finished):
    assert (finished.returncode, finished.stderr) == (0, "")
    return finished.stdout


def test_a_script_written_for_allo(run, tmp_path):
    finished = run("""
        import numpy as np
        import allo
        import allo.backend.hls as hls
        from allo.customize import Partition
        from allo.ir.types import int32

        def double(A: int32[8]) -> int32[8]:
            B: int32[8]
            for i in allo.grid(8):
                B[i] = 2 * A[i]
            return B

        s = allo.customize(double)
        s.partition(s.A, Partition.Cyclic, dim=1, factor=2)
        print(s.build()(np.arange(8, dtype=np.int32)), type(hls.is_available("vitis_hls")))
        s.build(target="vhls", mode="csyn", project="double.prj")
    """)
    assert printed(finished) == "[ 0  2  4  6  8 10 12 14] <class 'bool'>\n"
    assert "cyclic" in (tmp_path / "double.prj/kernel.cpp").read_text()


@pytest.mark.parametrize(
    "imports",
    [
        "import allo",
        "from allo.customize import Partition; import allo",
        "import allo; import allo.customize",
        "import allo.ir.types, allo.backend.hls, allo.dsl, allo.memory, allo.utils, allo.ir.utils",
    ],
)
def test_both_names_are_one_package_in_any_order(run, imports):
    finished = run(f"""
        {imports}
        import sys, allo_like
        from allo import customize
        from allo.ir import types
        import allo_like.ir.types
        aliases = [name for name in sys.modules if name.partition(".")[0] == "allo"]
        assert all(sys.modules[name] is sys.modules["allo_like" + name[4:]] for name in aliases)
        print(allo is allo_like, callable(allo.customize), customize is allo.customize, types.__spec__.name)
    """)
    assert printed(finished) == "True True True allo_like.ir.types\n"


def test_the_script_is_main_and_gets_its_arguments(run):
    finished = run("import sys; print(__name__, sys.argv)", "-n", "3", "--help", "a b")
    assert printed(finished) == "__main__ ['script.py', '-n', '3', '--help', 'a b']\n"


def test_the_script_imports_its_neighbours_which_import_allo(command, tmp_path):
    folder = tmp_path / "my designs"
    folder.mkdir()
    (folder / "shapes.py").write_text("from allo.ir.types import int8\n")
    (folder / "top.py").write_text("import os, shapes\nprint(shapes.int8, os.getcwd())\n")
    assert printed(command("run", "my designs/top.py")) == f"int8 {tmp_path}\n"


@pytest.mark.parametrize(
    ("argument", "status", "message"), [("", 0, ""), ("3", 3, ""), ("'no good'", 1, "no good\n")]
)
def test_the_exit_status_is_the_scripts(run, argument, status, message):
    finished = run(f"import sys; sys.exit({argument})")
    assert (finished.returncode, finished.stderr) == (status, message)


def test_a_kernel_error_shows_the_users_lines_only(run):
    finished = run("""
        import allo
        from allo.ir.types import int32

        def top(A: int32[4]) -> int32:
            return A[4]

        allo.customize(top)
    """)
    assert finished.returncode == 1
    assert 'File "script.py", line 7' in finished.stderr
    assert "KernelError: " in finished.stderr
    assert "5 |     return A[4]\n" in finished.stderr
    assert "allo_like" not in finished.stderr


def test_a_refusal_in_a_neighbour_shows_its_line(run, tmp_path):
    (tmp_path / "recipes.py").write_text("def tile(s):\n    s.split('nothing', 2)\n")
    finished = run("""
        import allo, recipes
        from allo.ir.types import int32

        def top(A: int32[4]):
            for i in range(4):
                A[i] = i

        recipes.tile(allo.customize(top))
    """)
    assert finished.returncode == 1
    assert 'recipes.py", line 2, in tile' in finished.stderr
    assert "Error: top has no loop 'nothing'" in finished.stderr
    assert "allo_like" not in finished.stderr


@pytest.mark.parametrize(
    ("text", "last_line"),
    [
        ("x = 1 / 0", "ZeroDivisionError: division by zero"),
        ("def f(:", "SyntaxError: invalid syntax"),
        ("import allo.nothing", "ModuleNotFoundError: No module named 'allo.nothing'"),
    ],
)
def test_pythons_own_errors_read_as_they_do_under_python(run, text, last_line):
    finished = run(text)
    assert finished.returncode == 1
    assert finished.stderr.splitlines()[-1] == last_line
    assert finished.stderr.count('File "') == 1
    assert 'script.py", line 1' in finished.stderr


@pytest.mark.parametrize(
    ("words", "complaint"),
    [(["run", "absent.py"], "does not exist"), (["run", "."], "is a directory"), (["run"], "Missing")],
)
def test_bad_usage(command, words, complaint):
    finished = command(*words)
    assert finished.returncode == 2
    assert complaint in finished.stderr
    assert "Traceback" not in finished.stderr


def test_help_lists_the_command(command):
    assert "Run a script" in printed(command("--help"))


def test_a_script_may_change_its_folder(command, tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/k.py").write_text(
        "import allo, os\ndef one() -> int:\n    return 1\n"
        "os.chdir('sub')\nprint(allo.customize(one).build()())"
    )
    assert printed(command("run", "sub/k.py")) == "1\n"
