import re


def test_it_learns_to_catch(run):
    rates = [int(rate) for rate in re.findall(r"catches (\d+)%", run("dqn.py"))]
    assert rates[0] < 40
    assert rates[-1] >= 90
