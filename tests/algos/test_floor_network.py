import numpy as np
import onnxruntime
import torch

from tiller.algos import floor_network
from tiller.algos.toolkit.floor_examples import examples
from tiller.envs.car2d.vision import BLOCKED, NETWORK


def answers(path, views):
    session = onnxruntime.InferenceSession(path)
    return np.concatenate([session.run(None, {"views": view[None]})[0] for view in views])


def test_a_short_fit_learns_and_its_file_answers_as_it_does(tmp_path):
    torch.manual_seed(0)
    args, network = floor_network.Args(updates=25, batch_size=4), floor_network.FloorNetwork().eval()
    views, labels = map(torch.from_numpy, examples(12, 0))
    before = floor_network.loss_of(network(views), labels, args)
    floor_network.fit(network.train(), views, labels, args)
    assert floor_network.loss_of(network(views), labels, args) < 0.7 * before
    floor_network.save(network, tmp_path / "floor.onnx")
    np.testing.assert_allclose(
        answers(tmp_path / "floor.onnx", views.numpy()), network(views).detach(), atol=1e-3
    )


def test_training_can_go_on_from_a_file():
    views, _ = examples(2, 0)
    network = floor_network.restored(NETWORK)
    np.testing.assert_allclose(answers(NETWORK, views), network(torch.from_numpy(views)).detach(), atol=1e-2)


def test_the_shipped_network_finds_the_free_floor_in_new_rooms():
    views, labels = examples(40, 999)
    wrong = (answers(NETWORK, views)[:, BLOCKED] > 0) != (labels[:, 0] > 127)
    assert wrong[labels[:, -1] > 0].mean() < 0.03
