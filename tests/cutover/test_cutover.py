from tests.cutover.support import both, run


def test_smoke(term):
    assert run(term, "cutover run") == {"mode": "enforcing", "conflicts": []}
    run(term, "rollback run --to resume")
    run(term, "rollback run --to mirror-only")
    assert both(term) == ("mirror_only",) * 2
    run(term, "cutover run")
    print(run(term, "cutover status"))
