affine_trainable: false
auto_save: false
base_fun_name: zero
ckpt_path: ./model
device: cpu
grid: 3
grid_eps: 0.02
grid_range:
- -1
- 1
k: 1
mult_arity: 2
round: 0
sb_trainable: true
sp_trainable: true
state_id: 0
symbolic.funs_name.0:
- - x^5
  - '0'
  - '0'
- - '0'
  - sin
  - '0'
symbolic.funs_name.1:
- - gaussian
  - '0'
symbolic_enabled: true
width:
- - 3
  - 0
- - 2
  - 0
- - 1
  - 0
