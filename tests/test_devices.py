from pathlib import Path

from support import run_python


def test_every_feature_stays_on_the_models_device(tmp_path):
    code = """
        import os, sys
        sys.path.append(sys.argv[1])
        os.chdir(sys.argv[2])
        import mock_device, numpy as np, kanopy as kp

        x = np.random.default_rng(0).uniform(-1, 1, (60, 2))
        y, edge = np.sin(2 * x[:, 0]) + x[:, 1] ** 2, (0, 0, 0)

        def network():
            model = kp.KAN([2, 2, 1], seed=0, device="mock", backend="torch")
            model.is_fitted.fill_(True)
            return model

        def check(model):
            assert {each.device.type for each in (*model.parameters(), *model.buffers())} == {"mock"}
            assert np.isfinite(kp.predict(model, x)).all()

        for name, optimizer in enumerate([kp.LevenbergMarquardt(2), kp.LBFGS(1), kp.Adam(2)]):
            for _ in range(2):
                kp.fit(model := network(), x, y, optimizer=optimizer, grids=[4], sparsity=1e-3, checkpoint=str(name))
                check(model)
        named = kp.fix_symbolic(model, x, edge, "sin")
        kp.fit(named, x, y, optimizer=kp.LevenbergMarquardt(1))
        kp.save(named, "m")
        for each in named, kp.load("m").to("mock"), kp.refine(model, x, 8), kp.prune(model, x), kp.widen(model, x, 1):
            check(each)
        for each in kp.deepen(model, x), kp.freeze_edge(model, edge), kp.set_edge(model, x, edge, np.sin):
            check(each)
        kp.plot(named, x)
        assert kp.KANClassifier(steps=3, device="mock").fit(x, y > 0).predict(x).shape == (60,)
        problem = kp.pde.Problem({"x": (0, 1)}, "u_xx = -sin(x)", {"boundary": "u = sin(x)"})
        assert kp.pde.solve(problem, device="mock").predict([0.5]).round(4) == 0.4794
        print(kp.pde.solve(problem, kp.KAN([1, 1], kp.BSpline(3, 5), seed=0), tolerance=1e-2, device="mock").status)
    """
    assert run_python(code, Path(__file__).parent, tmp_path).stdout == "converged\n"


def test_a_device_without_float64(tmp_path):
    code = """
        import sys
        sys.path.append(sys.argv[1])
        import mock_device, numpy as np, torch, kanopy as kp

        x = np.random.default_rng(0).uniform(-1, 1, (60, 2))
        y, edge = np.sin(2 * x[:, 0]) + x[:, 1] ** 2, (0, 0, 0)
        model = kp.KAN([2, (1, 1), 1], seed=0, device="mock", backend="torch")
        kp.fit(model, x, y, weights=x[:, 0] + 2, validation=(x, y), grids=[4], optimizer=kp.Adam(2), sparsity=1e-3)
        kp.fit(model, x, y, loss=torch.nn.L1Loss(), optimizer=kp.LBFGS(1))
        kp.save(model, sys.argv[2])
        np.testing.assert_allclose(kp.attribute(model, x).inputs, kp.attribute(kp.load(sys.argv[2]), x).inputs, 1e-4)
        edits = kp.refine(model, x, 6, "error", y), kp.prune(model, x), kp.widen(model, x, 1), kp.deepen(model, x)
        for each in *edits, kp.fix_symbolic(model, x, edge, "sin"), kp.set_edge(model, x, edge, np.sin):
            assert each.input_shift.device.type == "mock" and np.isfinite(kp.predict(each, x)).all()
        kp.plot(model, x), kp.separability(model, x), kp.symmetry(model, x, [0, 1]), kp.edge(model, edge)(x[:, 0])
        named = kp.auto_symbolic(kp.KAN([1, 1], seed=0, device="mock", backend="torch"), x[:, 0], x[:, 0], ["x"])
        assert named.input_shift.device.type == "mock"
        assert kp.KANRegressor(steps=3, device="mock").fit(x, y).predict(x).shape == (60,)
        assert kp.KANRegressor(networks=1, hidden=0, device="mock").fit(x, y).score(x, y) > 0.9
        problem = kp.pde.Problem({"x": (0, 1)}, "u_xx = -sin(x)", {"boundary": "u = sin(x)"})
        assert kp.pde.solve(problem, device="mock").predict([0.5]).round(4) == 0.4794
        print(kp.pde.solve(problem, kp.KAN([1, 1], kp.BSpline(3, 5), seed=0), tolerance=1e-2, device="mock").status)
    """
    assert run_python(code, Path(__file__).parent, tmp_path / "m", MOCK_LACKS_FLOAT64="1").stdout == "converged\n"
