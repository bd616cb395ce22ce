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
        print(kp.pde.solve(problem, tolerance=1e-2, device="mock").status)
    """
    assert run_python(code, Path(__file__).parent, tmp_path).stdout == "converged\n"
