# The names that grids, the command line and elrdgl.get_attack / get_defense know.
# Your own class needs no entry: write "my_module:MyClass" wherever a name goes.
attacks:
  random: attacks.random:Random
  published_mettack: attacks.stored:PublishedMettack
  published_nettack: attacks.stored:PublishedNettack
  from_file: attacks.stored:FromFile
defenses:
  elr_gnn: defenses.elr_gnn:ELRGNN
  mlp: defenses.mlp:MLP
  gcn: defenses.gcn:GCN
