from famulus.features.coaching.follow_through import NO_CHANGE


def test_a_single_turn_shows_a_postscript_once(famulus, setup, model):
    (setup.workspace / "app.ini").write_text("port = 8080\n")
    model.script(*["I have updated app.ini."] * 2)
    done = famulus("-z", "In app.ini, change the port to 9090.")
    assert done.stdout.count(NO_CHANGE) == 1 and NO_CHANGE not in done.stderr
