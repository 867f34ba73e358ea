from famulus.core.config import Config
from famulus.core.home import Home
from famulus.support import clock


def test_the_zone_follows_the_machine_unless_tz_names_one(tmp_path, monkeypatch):
    monkeypatch.setattr(clock, "_MACHINE_ZONE", link := tmp_path / "localtime")
    config = Config(Home(tmp_path))
    assert clock.user_zone(config).key == "UTC"
    for name in ("Europe/Paris", "Asia/Tokyo"):
        (file := tmp_path / "zoneinfo" / name).parent.mkdir(parents=True)
        file.touch()
        link.unlink(missing_ok=True)
        link.symlink_to(file)
        assert clock.user_zone(config).key == name
    assert clock.user_zone(Config(Home(tmp_path), env={"TZ": ":America/Lima"})).key == "America/Lima"
