"""What code that was written for torch.nn.Embedding does every day."""

import copy
import io
import pickle
from functools import partial

import pytest
import torch
from torch.nn.utils import clip_grad_norm_
from torch.testing import assert_close

import rowfleet
import rowfleet.torch as rt

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

IDS = torch.tensor([1, 2, 2, 7])


def _model(client, **options):
    torch.manual_seed(0)
    return torch.nn.Sequential(rt.Embedding(client, "e", 10, 4, **options), torch.nn.Linear(4, 1))


def _train(model, optimizer, ids=IDS):
    model(ids).square().sum().backward()
    optimizer.step()
    model.zero_grad()


@pytest.mark.parametrize("set_to_none", [True, False])
def test_a_models_zero_grad_drops_a_bad_batch_and_a_dense_optimizers_does_not(client, set_to_none):
    model = _model(client, initializer=1)
    dense, sparse = torch.optim.SGD(model.parameters(), lr=0), rt.SGD(model, lr=1)
    assert len(list(model.parameters())) == 2
    (model(IDS).sum() * torch.nan).backward()
    torch.nn.ModuleList([model]).zero_grad(set_to_none)
    model[0](torch.tensor([3])).sum().backward()
    dense.step()
    dense.zero_grad()
    sparse.step()
    assert model[0].table[:][:, 0].tolist() == [1, 1, 1, 0, 1, 1, 1, 1, 1, 1]


def test_a_models_zero_grad_between_the_two_optimizers_steps_loses_nothing(client):
    model = _model(client, initializer=1)
    dense, sparse = torch.optim.SGD(model.parameters(), lr=0), rt.SGD(model, lr=1)
    for ids, steps in ([0], True), ([1], False), ([2], True):
        model[0](torch.tensor(ids)).sum().backward()
        dense.step()
        model.zero_grad()
        if steps:
            sparse.step()
    assert model[0].table[:3][:, 0].tolist() == [0, 1, 0]


def test_the_patches_leave_odd_models_alone_and_optimizers_can_be_copied(client):
    odd = torch.nn.Linear(1, 1)
    odd.modules = []
    odd.zero_grad()
    optimizer = rt.SGD(_model(client), lr=0.5)
    for twin in copy.deepcopy(optimizer), pickle.loads(pickle.dumps(optimizer)):
        assert twin.param_groups[0]["lr"] == 0.5


def test_clipping_keeps_repeats_apart_and_drops_rows_whose_norm_is_not_finite(client):
    model = _model(client, initializer=0)
    optimizer = rt.SGD(model, lr=1, repeats="mean")
    for dense_gradient in 0, torch.inf:
        model[0](IDS).sum().backward()
        model[1].bias.grad = torch.full([1], float(dense_gradient))
        rt.clip_grad_norm_(model, 100)
        rt.clip_grad_value_(model, 100)
        optimizer.step()
        assert model[0].table[IDS].eq(-1).all()


@pytest.mark.parametrize(
    "initialize", [torch.nn.init.trunc_normal_, lambda w: w.data.normal_().mul_(2)]
)
def test_only_its_creator_initializes_a_table(fleet, client, initialize):
    first = rt.Embedding(client, "e", 10, 4, initializer=7)
    with rowfleet.connect(fleet) as restarted:
        module = rt.Embedding(restarted, "e", 10, 4)
        with pytest.warns(UserWarning, match="has not created the table"):
            initialize(module.weight)
        assert module(IDS).eq(7).all()
        module.weight.data.mul_(2)
    assert first(IDS).eq(14).all()


def test_a_padding_row_of_a_shared_table_survives_a_round_trip(client):
    model = torch.nn.ModuleList([rt.Embedding(client, "e", 3, 1, initializer=2)])
    model.append(rt.Embedding(client, "e", padding_idx=1))
    local = rt.to_local(model)
    model.load_state_dict(local.state_dict())
    for one in model, local:
        assert [module(torch.tensor([1])).item() for module in one] == [2, 0]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("clip_grad_norm_", [0.1]),
        ("clip_grad_norm_", [1e6]),
        ("clip_grad_norm_", [0.1, 1]),
        ("clip_grad_norm_", [0.1, torch.inf]),
        ("clip_grad_value_", [0.1]),
    ],
)
def test_clipping_matches_torchs_even_with_a_shared_table(client, name, arguments):
    ours = _model(client).append(rt.EmbeddingBag(client, "e", mode="sum"))
    theirs = rt.to_local(ours)
    norms = []
    for model, optimizer, clip in (
        (ours, rt.SGD(ours, lr=1), partial(getattr(rt, name), ours)),
        (
            theirs,
            torch.optim.SGD([theirs[0].weight], lr=1),
            partial(getattr(torch.nn.utils, name), theirs.parameters()),
        ),
    ):
        model[1](model[0](IDS) + model[2](IDS.view(1, 4))).square().sum().backward()
        norms.append(clip(*arguments))
        optimizer.step()
    assert_close(*norms)
    assert_close(ours[1].weight.grad, theirs[1].weight.grad)
    assert_close(ours[0].weight.cpu(), theirs[0].weight)


def test_a_scaled_gradient_is_clipped_once_it_is_unscaled(client):
    module = rt.Embedding(client, "e", 1, 1, initializer=1)
    optimizer, scaler = rt.SGD(module, lr=1), torch.amp.GradScaler("cpu")
    scaler.scale(2 * module(torch.tensor([0])).sum()).backward()
    scaler.unscale_(optimizer)
    assert rt.clip_grad_norm_(module, 0.5) == 2
    scaler.step(optimizer)
    assert module.table[0] == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("habit", "advice"),
    [
        (lambda model: clip_grad_norm_(list(model.parameters()), 1), "rowfleet.torch.clip_grad_n"),
        (lambda model: torch.nn.utils.clip_grad_value_(model.parameters(), 1), "clip_grad_value_"),
        (copy.deepcopy, "to_local"),
        (lambda model: torch.save(model, io.BytesIO()), "to_local"),
        (lambda model: model.state_dict(), "rowfleet.torch.save"),
        (lambda model: model.load_state_dict({}, strict=False), "rowfleet.torch.resume"),
        (lambda model: model.requires_grad_(False), "call it on that module"),
    ],
)
def test_what_cannot_reach_the_rows_says_so_once(client, habit, advice):
    model = _model(client)
    optimizer = rt.SGD(model)
    model(IDS).sum().backward()
    with pytest.warns(UserWarning, match=f"'e'.*{advice}") as warned:
        habit(model)
    assert warned[0].filename == __file__
    habit(model)
    optimizer.zero_grad()


def test_rows_that_no_optimizer_trains_say_so(client):
    with pytest.warns(UserWarning, match="not being trained"):
        _model(client)(IDS).sum().backward()


@pytest.mark.parametrize("keyed", [False, True])
def test_with_save_rows_a_state_dict_a_copy_and_a_pickle_are_snapshots(client, keyed):
    rows = (
        rt.KeyedEmbedding(client, "e", 4, missing="zeros", save_rows=True)
        if keyed
        else rt.Embedding(client, "e", 10, 4, save_rows=True)
    )
    model = torch.nn.Sequential(rows, torch.nn.Linear(4, 1))
    optimizer, everything = rt.SGD(model, lr=0.1), torch.arange(10)
    _train(model, optimizer)
    best = model(everything)
    state, copied, pickled = model.state_dict(), copy.deepcopy(model), pickle.dumps(model)
    _train(model, optimizer, everything)
    assert not torch.equal(model(everything), best)
    model.load_state_dict(state)
    for same in model, copied, pickle.loads(pickled):
        assert torch.equal(same(everything), best)
    with pytest.raises(RuntimeError, match='Missing key.*"0.weight"'):
        model.load_state_dict({name: state[name] for name in state if name != "0.weight"})
    with pytest.raises(RuntimeError, match="0.weight: rows of shape .2, 4. do not fit"):
        model.load_state_dict({**state, "0.weight": torch.ones(2, 4)})


def test_a_copy_that_shares_the_table_has_gradients_of_its_own(client):
    module = rt.Embedding(client, "e", 1, 1, initializer=1, save_rows=False).half()
    optimizer = rt.SGD(module, lr=1)
    module(torch.tensor([0])).sum().backward()
    twin = copy.deepcopy(module)
    rt.SGD(twin, lr=1).step()
    assert module.state_dict() == {} and module.table[0] == 1
    optimizer.step()
    assert_close(twin(torch.tensor([0])), torch.zeros(1, 1).half())


def test_weights_come_from_torchs_embedding_and_go_back(client):
    theirs = torch.nn.Sequential(torch.nn.Embedding(10, 4, padding_idx=2), torch.nn.Linear(4, 1))
    ours = _model(client, padding_idx=2, sparse=True)
    ours.load_state_dict(theirs.state_dict())
    back = rt.to_local(ours)
    assert type(back[0]) is torch.nn.Embedding and back[0].padding_idx == 2
    assert_close(back.state_dict(), theirs.state_dict(), rtol=0, atol=0)
    assert torch.equal(ours(IDS), theirs(IDS))


def test_pretrained_rows_fill_a_new_table_and_never_overwrite_a_trained_one(client):
    rows = torch.randn(10, 4, dtype=torch.float64)
    frozen = rt.Embedding.from_pretrained(client, "e", rows)
    assert torch.equal(frozen(IDS), rows[IDS]) and not frozen(IDS).requires_grad
    module = rt.EmbeddingBag.from_pretrained(client, "e", rows.numpy(), freeze=False, mode="sum")
    _train(module, rt.SGD(module, lr=0.1), IDS[None])
    trained = frozen(IDS)
    with pytest.warns(UserWarning, match="keeps them"):
        assert torch.equal(rt.Embedding.from_pretrained(client, "e", rows)(IDS), trained)


@pytest.mark.parametrize(
    "statement",
    [
        "torch.nn.init.xavier_uniform_(m.weight)",
        "torch.nn.init.normal_(m.weight, std=0.01)",
        "torch.nn.init.orthogonal_(m.weight)",
        "m.weight.data.uniform_(-1, 1)",
        "m.weight.data.copy_(torch.ones(10, 4))",
        "m.weight.data = torch.ones(10, 4)",
        "m.weight.data[3].zero_()",
        "m.weight.data[2:8:2][1, 2] = 5",
        "m.weight.data[-1] = 2",
        "m.weight.data[:, 1].fill_(3)",
        "m.weight.data.T[2].mul_(2)",
        "m.weight.data.chunk(2, dim=1)[1].add_(1)",
        "for row in m.weight.data: row /= row.norm()",
        "m.weight.data[torch.tensor([1, -2])] = torch.ones(2, 4)",
        "m.weight.data[[1, 5]] += 1",
        "m.weight.data[m.weight.data > 0] = 0",
        "m.weight.data /= m.weight.data.norm(dim=1, keepdim=True)",
        "torch.mul(m.weight.data, 2, out=m.weight.data)",
        "seen = m.weight.shape, m.weight.size(1), len(m.weight), m.weight.dtype, m.weight.device",
        "seen = m.weight.detach().cpu().numpy().tolist(), m.weight[4].tolist()",
        "seen = pickle.loads(pickle.dumps(m.weight.detach()))[IDS].tolist()",
        "seen = torch.cat([m.weight, m.weight[:2]]).tolist()",
        "m.weight.requires_grad = False; seen = m(IDS).requires_grad",
        "(m(IDS) @ m.weight.T).logsumexp(1).sum().backward(); optimizer.step()",
        "m.weight[IDS].sum().backward(); seen = m.weight.grad.to_dense().tolist()",
        "m.weight[3:5].square().sum().backward(); optimizer.step()",
    ],
)
def test_the_weight_acts_as_torchs(client, statement):
    ours = rt.Embedding(client, "e", 10, 4)
    theirs, results = rt.to_local(ours), []
    for m, optimizer in (
        (ours, rt.SGD(ours, lr=1)),
        (theirs, torch.optim.SGD(theirs.parameters(), lr=1)),
    ):
        torch.manual_seed(0)
        exec(statement, names := {**globals(), "m": m, "optimizer": optimizer})
        results.append(names.get("seen"))
    assert results[0] == results[1]
    assert_close(torch.from_numpy(ours.table[:]), theirs.weight.detach())


def test_the_weight_cannot_be_replaced_but_a_subclass_may_use_the_name(client):
    module = rt.Embedding(client, "e", 10, 4)
    with pytest.raises(rowfleet.InvalidArgument, match="weight.copy_"):
        module.weight = torch.nn.Parameter(torch.ones(10, 4))
    module.weight = own = torch.nn.Parameter(torch.ones(1))
    assert module.weight is own


@pytest.mark.parametrize("kind", [rt.Embedding, rt.EmbeddingBag])
@pytest.mark.parametrize("options", [{"max_norm": 1.5}, {"max_norm": 2, "norm_type": 1}])
def test_max_norm_follows_torchs(client, kind, options):
    ours = kind(client, "e", 10, 4, **options)
    theirs = rt.to_local(ours)
    for model, optimizer in (
        (ours, rt.SGD(ours, lr=2)),
        (theirs, torch.optim.SGD(theirs.parameters(), lr=2)),
    ):
        for _ in range(3):
            _train(model, optimizer, IDS.view(2, 2))
    assert_close(ours.weight.cpu(), theirs.weight)


def test_max_norm_stores_nothing_where_that_could_lose_a_push(client):
    module = rt.Embedding(client, "e", 1, 1, initializer=3, max_norm=1)
    rt.SGD(module, synchronous=False)
    assert module(torch.tensor([0])).item() == pytest.approx(1) and module.table[0] == 3


def test_gradients_are_scaled_by_frequency_on_request(client):
    module = rt.Embedding(client, "e", 8, 1, initializer=0, scale_grad_by_freq=True)
    optimizer = rt.SGD(module, lr=1)
    module(IDS).sum().backward()
    optimizer.step()
    assert module.table[[1, 2]].tolist() == [[-1], [-1]]


@pytest.mark.parametrize("stored", [torch.float32, torch.bfloat16])
def test_a_model_moves_to_another_dtype_and_its_table_does_not(client, stored):
    model = _model(client, initializer=1, dtype=stored).to(torch.float16)
    optimizer = rt.SGD(model, lr=1)
    assert model(IDS).dtype == model[0].weight.dtype == torch.float16
    model[0](IDS).sum().backward()
    optimizer.step()
    assert_close(model[0].table[IDS][:, 0], torch.tensor([0, -1, -1, 0], dtype=stored))


@pytest.mark.parametrize("first_call", ["forward", "step", "optimizer"])
def test_modules_follow_a_checkpoint_that_another_client_restores(tmp_path, first_call):
    with rowfleet.LocalFleet(checkpoint_dir=tmp_path) as fleet:
        model = _model(rowfleet.connect(fleet))
        optimizer, other = rt.Adam(model, lr=0.1), rowfleet.connect(fleet)
        _train(model, optimizer)
        other.save_checkpoint()
        _train(model, optimizer)
        expected = model(IDS)
        other.restore_checkpoint()
        if first_call == "step":
            optimizer.step()
        elif first_call == "optimizer":
            optimizer = rt.Adam(model, lr=0.1)
        _train(model, optimizer)
        assert torch.equal(model(IDS), expected)


def test_another_jobs_optimizer_cannot_reset_a_table_that_is_being_trained(fleet, client):
    with rowfleet.connect(fleet, job="live") as live:
        module = rt.Embedding(live, "e", 10, 4)
        adam, visitor = rt.Adam(module, lr=0.1), rt.Embedding(client, "e")
        sgd = rt.SGD(visitor, lr=1)
        _train(module, adam)
        handler = module.table.describe().push_handler
        rt.SGD(visitor)
        alike = rt.Adam(visitor, lr=0.5)
        assert module.table.describe().push_handler == handler and handler.name == "adam"
        with pytest.raises(rowfleet.FailedPrecondition, match='job "live".* with "adam"'):
            _train(visitor, sgd)
        alike.step()  # The refused step has left it the gradients.
        assert module.table.state("step")[1] == 2
    sgd.step()
    assert visitor.table.describe().push_handler.name == "sgd"


def test_a_module_that_the_last_release_pickled_still_trains(client):
    module = rt.EmbeddingBag.__new__(rt.EmbeddingBag)
    attributes = {"num_embeddings": 1, "embedding_dim": 1, "padding_idx": None, "mode": "sum"}
    attributes |= {"include_last_offset": False, "_gradients": [], "_has_optimizer": True}
    attributes |= {"_anchor": torch.zeros(1, requires_grad=True)}
    table = client.create_table("e", (1, 1), initializer=3)
    module.__setstate__({**vars(torch.nn.Module()), **attributes, "table": table})
    _train(module, rt.SGD(module, lr=0.5), torch.tensor([[0]]))
    assert rt.to_local(module).weight == 0
