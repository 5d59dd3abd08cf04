import shutil

import pytest
from detect import shop

from driftdesk.engine.api import InternalWorkspace as Workspace
from support import write_contract, write_csv


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """Three weeks of the shop's batches, with the report of each. Only to be checked against."""
    folder = tmp_path_factory.mktemp("shop")
    workspace = Workspace.create(folder / "workspace")
    write_contract(workspace, shop.CONTRACT, "shop")
    files = (write_csv(folder / f"day-{day}.csv", shop.lines(day)) for day in range(shop.DAYS))
    reports = [workspace.ingest("shop", file, shop.arrival(day)) for day, file in enumerate(files)]
    return workspace, reports


@pytest.fixture
def check(trained, tmp_path):
    def check(spoil, day=shop.DAYS):
        file = write_csv(tmp_path / "today.csv", spoil(shop.lines(day)))
        return trained[0].check("shop", file, shop.arrival(day))

    return check


@pytest.fixture
def own(trained, tmp_path):
    """A copy of the trained workspace, to write to."""
    return Workspace(shutil.copytree(trained[0].path, tmp_path / "own"))


@pytest.fixture
def ingest(own, tmp_path):
    def ingest(spoil, day=shop.DAYS):
        file = write_csv(tmp_path / f"spoiled-{day}.csv", spoil(shop.lines(day)))
        return own.ingest("shop", file, shop.arrival(day))

    return ingest
