"""Each kind of package runs a model, away from the checkout."""

import functools
import json
import re
import shutil
import sys
import tarfile
from pathlib import Path

import pytest
import support
from support import MODELS, ROOT
from tiny_language_models import LLAMA, greedy, llama_folder

PREFIX = Path(sys.base_prefix)
DATA = MODELS / "resnet/test_data_set_0"
MODEL = DATA.parent / "model.onnx"
RUN = f"""
import anybf16, numpy
model = anybf16.InferenceSession({str(MODEL)!r})
assert model.run(None, {{"pixel_values": numpy.ones((4, 3, 32, 32), "bfloat16")}})[0].shape == (4, 32)
try:
    anybf16.InferenceSession(b"not a model")
except anybf16.Error:
    print(open("/proc/self/maps").read())
"""


# The environment is not active.
output_of = functools.partial(support.output_of, PATH="/usr/bin:/bin")


def installed(package, folder, **settings):
    """A new virtual environment with `package`, whose tool must work."""
    output_of(sys.executable, "-m", "venv", folder / "venv", folder=folder)
    output_of(folder / "venv/bin/pip", "install", package, folder=folder, **settings)
    arguments = ["run", MODEL, "--inputs", DATA, "--expect", DATA]
    output_of(folder / "venv/bin/anybf16", *arguments, folder=folder)
    return folder / "venv/bin/python"


@pytest.fixture(scope="module")
def wheel_python(tmp_path_factory):
    (wheel,) = (ROOT / "dist").glob("*-cp312-abi3-manylinux*.whl")
    return installed(wheel, tmp_path_factory.mktemp("wheel"))


def test_the_wheel_brings_its_own_libraries(wheel_python, tmp_path):
    mapped = {
        line.split()[-1]
        for line in output_of(wheel_python, "-c", RUN, folder=tmp_path).split("\n")
        if line
    }
    for name in ("libanybf16", "libonnx", "libprotobuf", "libhwy", "libmpfr", "libfmt"):
        paths = [path for path in mapped if name in Path(path).name]
        assert paths
        assert all(path.startswith(str(wheel_python.parents[1])) for path in paths)
    (tool,) = wheel_python.parents[1].glob("lib/*/site-packages/anybf16/anybf16")
    assert str(PREFIX) not in output_of("ldd", tool, folder=tmp_path)


def test_the_extra_is_all_that_the_wheels_command_needs_to_generate(tmp_path):
    (wheel,) = (ROOT / "dist").glob("*-cp312-abi3-manylinux*.whl")
    command = installed(f"{wheel}[generate]", tmp_path).with_name("anybf16")
    answer = output_of(command, "generate", llama_folder(tmp_path), "w5", "--raw", "--max-tokens=3")
    assert answer.split() == [f"w{n}" for n in greedy(support.session(LLAMA), [5], 3)]


def test_the_wheel_finds_the_libraries_of_nvidias_wheels(wheel_python, tmp_path):
    """The stand-ins take their places, since the real ones are 700 MB and need a GPU."""
    stand_in = ROOT / "build/release/tests/cuda_stand_in"
    (site,) = wheel_python.parents[1].glob("lib/*/site-packages")
    (metadata,) = site.glob("anybf16-*.dist-info/METADATA")
    shutil.copy(stand_in / "libcuda.so.1", tmp_path)
    for package, library in [("cuda-nvrtc", "libnvrtc.so.12"), ("cublas", "libcublasLt.so.12")]:
        assert re.search(f'nvidia-{package}-cu12.*extra == "cuda"', metadata.read_text())
        folder = site / "nvidia" / package.replace("-", "_") / "lib"
        folder.mkdir(parents=True)
        shutil.copy(stand_in / library, folder)
    machine = {
        "LD_LIBRARY_PATH": tmp_path,
        "CUDA_STAND_IN": "sm_80",
        "CUDA_STAND_IN_DRIVER": "12.2",
    }
    listed = output_of(wheel_python.with_name("anybf16"), "devices", "--json", **machine)
    card = json.loads(listed)[-1]
    assert (card["name"], card["aspects"]["bf16_matrix"], card["notes"]) == ("cuda:0", "native", [])


@pytest.mark.parametrize("other", ["onnx", "onnxruntime"])
@pytest.mark.parametrize("order", ["anybf16, {}", "{}, anybf16"])
def test_the_module_imports_before_and_after_others(other, order, wheel_python, tmp_path):
    code = f"import sys; sys.path += {sys.path!r}; import {order.format(other)}\n{RUN}"
    for python in (wheel_python, sys.executable):
        assert output_of(python, "-c", code, folder=tmp_path)


def test_the_source_package_has_every_source():
    (package,) = (ROOT / "dist").glob("*.tar.gz")
    with tarfile.open(package) as archive:
        packed = {name.partition("/")[2] for name in archive.getnames()}
    needed = ["CMakeLists.txt", "environment.yml", "cmake", "include", "python", "src"]
    assert packed >= set(output_of("git", "ls-files", *needed, folder=ROOT).split())


def test_pip_builds_it_from_git(tmp_path):
    python = installed(f"git+file://{ROOT}", tmp_path, TMPDIR=tmp_path, CCACHE_BASEDIR=tmp_path)
    assert output_of(python, "-c", RUN, folder=tmp_path)


PROGRAMS = {
    "bfloat16": """#include <anybf16/bfloat16.hpp>
        int main() { return anybf16::bfloat16(257.0) == anybf16::bfloat16(256.0) ? 0 : 1; }""",
    "runtime": f"""#include <anybf16/test_data.hpp>
        int main() {{
          try {{ anybf16::InferenceSession("absent"); return 1; }} catch (const anybf16::Error&) {{}}
          const anybf16::InferenceSession model("{MODEL}");
          return model.run(load_inputs("{DATA}", model.inputs()))[0].shape(1) == 32 ? 0 : 1;
        }}""",
    "legalizer": """#include <anybf16/legalize.hpp>
        #include <llvm/IR/Module.h>
        int main() {
          llvm::LLVMContext context;
          llvm::Module module("empty", context);
          return anybf16::legalize::run(module).size();
        }""",
}


@pytest.mark.parametrize("component", PROGRAMS)
def test_cmake_finds_each_component(component, tmp_path):
    (tmp_path / "main.cpp").write_text(PROGRAMS[component])
    (tmp_path / "CMakeLists.txt").write_text(f"""cmake_minimum_required(VERSION 4.4)
        project(app CXX)
        find_package(anybf16 0.1 REQUIRED COMPONENTS {component})
        add_executable(app main.cpp)
        target_link_libraries(app PRIVATE anybf16::{component})""")
    path = {"PATH": f"{PREFIX}/bin:/usr/bin:/bin"}
    output_of("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={PREFIX}", folder=tmp_path, **path)
    output_of("cmake", "--build", "build", folder=tmp_path, **path)
    output_of(tmp_path / "build/app", folder=tmp_path)


def test_the_library_exports_only_what_its_headers_declare():
    headers = " ".join(path.read_text() for path in (ROOT / "include").rglob("*.h*"))
    declared = set(re.findall(r"\w+", headers)) - {"Backend", "ContextScope", "SessionInternals"}
    symbols = support.output_of("nm", "-DCj", "--defined-only", PREFIX / "lib/libanybf16.so")
    assert "anybf16::InferenceSession::run(" in symbols
    for symbol in symbols.splitlines():
        name = re.fullmatch(r"(?:[a-z ]+ for )?anybf16::([\w:~]+).*", symbol)
        assert name, symbol
        assert set(re.findall(r"\w+", name[1])) <= declared, symbol
