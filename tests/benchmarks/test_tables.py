from .tables import Results, time_to


def run(solver, problem, loose, tight, compile_s=0.0, best=(None, None)):
    return {
        "solver": solver,
        "problem": problem,
        "seconds": 30.0,
        "time_to": {"1e-2": loose, "1e-3": tight},
        "compile_s": compile_s,
        "startup_s": 2 + compile_s,
        "best_error": best[0],
        "best_s": best[1],
        "hardware": "a machine",
        "versions": {solver: "1"},
    }


def test_a_median_is_a_bound_only_if_a_missed_run_decides_it():
    def shown(*times):
        return time_to([run("jinns", "a", 1.0, seconds) for seconds in times], "1e-3").text()

    assert shown(4.0, None, 2.0) == "4"
    assert shown(4.0, None, None) == "> 30"
    assert shown(4.0, None) == "> 17"


def test_ratios():
    ours = [run("pdesym", "a", 1.0, 4.0), run("pdesym", "b", 0.5, 2.0)]
    jinns = [run("jinns", "a", 1.0, 2.0, compile_s=6.0), run("jinns", "b", 1.0, None, compile_s=6.0)]
    deepxde = [run("deepxde", "a", 9.0, None, best=(5e-3, 28.0)), run("deepxde", "b", None, None, best=(2e-2, 29.0))]
    lines = str(Results([*ours, *jinns, *deepxde])).splitlines()
    assert "| a | 1e-3 | 6 | not run | 10 | not run | > 32 | not run |" in lines
    assert "| a | 1e-3 | 0.5x | 4 | 2x |" in lines
    assert "| b | 1e-3 | > 15x | 2 | > 18x |" in lines
    assert "| geometric mean |  | > 2.74x |  | > 6x |" in lines
    assert "| a | 5.0e-03 | 28 | 1e-3 | 4 | 7x |" in lines
    assert "| b | 2.0e-02 | 29 | 1e-2 | 0.5 | 58x |" in lines


def test_no_lead_is_claimed_where_pdesym_missed_its_level():
    ours = [run("pdesym", "a", 1.0, None), run("pdesym", "b", 1.0, None)]
    table = Results([*ours, run("jinns", "a", 1.0, 15.0), run("jinns", "b", 1.0, None)]).against_jinns("pdesym")
    assert "| a | 1e-3 | < 0.5x |" in table
    assert "| b | 1e-3 | unknown |" in table


def test_a_perceptrons_whole_solve_is_held_against_jinns_with_its_compile_time():
    records = [run("mlp", "a", 0.5, 1.0) | {"whole_s": 2.0}, run("jinns", "a", 1.0, 4.0, compile_s=6.0)]
    assert "| a | 1e-3 | 4x | 2 | 5x |" in Results(records).against_jinns("mlp")
