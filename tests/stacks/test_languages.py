"""Functions go by the names that their source has, in each language that GCC and OCaml compile."""
import pathlib
import shutil

import pytest

from harness import WORKLOADS, functions, need, record, run, share, with_user_stack

pytestmark = pytest.mark.usefixtures("work")

FORTRAN = """
module grid
contains
  subroutine relax(a)
    real :: a(1000)
    do i = 2, 1000
      a(i) = sqrt(a(i - 1) + 1)
    end do
  end subroutine
end module
program heat
  use grid
  real :: a(1000) = 1
  do n = 1, 30000
    call relax(a)
  end do
  print *, a(1000)
end program
"""
ADA = """
procedure Heat is
   package Grid is
      procedure Relax;
   end Grid;
   Total : Integer := 1 with Volatile;
   package body Grid is
      procedure Relax is
      begin
         for I in 1 .. 30_000_000 loop
            Total := (Total + I) mod 1000;
         end loop;
      end Relax;
   end Grid;
begin
   Grid.Relax;
end Heat;
"""
D = """
module heat;
struct Grid {
    long total;
    void relax(int n) { foreach (i; 0 .. n) total = (total * 31 + i) % 1000003; }
}
void main() { Grid grid; grid.relax(30_000_000); }
"""


def share_under(name):
    found = with_user_stack(record("-F", "2000", "--", "./heat"))
    return share(found, lambda sample: name in functions(sample) and sample["stack"] == "complete")


@pytest.mark.parametrize("debug", ["-g0", "-g"])
@pytest.mark.parametrize("compiler, file, source, name", [
    ("gfortran", "heat.f90", FORTRAN, "grid::relax"), ("gnatmake", "heat.adb", ADA, "heat.grid.relax"),
    ("gdc", "heat.d", D, "heat.Grid.relax(int)")], ids=["Fortran", "Ada", "D"])
def test_languages_of_gcc(compiler, file, source, name, debug):
    need(compiler)
    pathlib.Path(file).write_text(source)
    run(compiler, debug, file, "-o", "heat")
    assert share_under(name) > 0.8


@pytest.mark.parametrize("flags", [[], ["-g"]])
def test_ocaml(flags):
    need("ocamlopt")
    run("ocamlopt", *flags, shutil.copy(WORKLOADS / "geometry.ml", "."), "-o", "heat")
    assert share_under("Geometry.+++") > 0.5
