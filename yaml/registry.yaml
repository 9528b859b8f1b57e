# The names that grids, the command line and elrdgl.get_attack / get_defense know.
# Your own class needs no entry: write "my_module:MyClass" wherever a name goes.
attacks:
  mettack: attacks.mettack:Mettack
  nettack: attacks.nettack:Nettack
  random: attacks.random:Random
  dice: attacks.dice:DICE
  pgd: attacks.pgd:PGD
  minmax: attacks.pgd:MinMax
  integrated_gradients: attacks.integrated_gradients:IntegratedGradients
  prbcd: attacks.prbcd:PRBCD
  adaptive: attacks.adaptive:Adaptive
  grbcd: attacks.prbcd:GRBCD
  meta_pgd: attacks.adaptive:MetaPGD
  evolutionary: attacks.evolutionary:Evolutionary
  worst_case: attacks.worst_case:WorstCase
  node_injection: attacks.injection:NodeInjection
  feature_flips: attacks.feature_flips:FeatureFlips
  label_flips: attacks.label_flips:LabelFlips
  published_mettack: attacks.stored:PublishedMettack
  published_nettack: attacks.stored:PublishedNettack
  from_file: attacks.stored:FromFile
defenses:
  elr_gnn: defenses.elr_gnn:ELRGNN
  elr_plus: defenses.elr_plus:ELRPlus
  edge_free: defenses.edge_free:EdgeFree
  mlp: defenses.mlp:MLP
  gcn: defenses.gcn:GCN
  gat: defenses.gat:GAT
  rgcn: defenses.rgcn:RGCN
  gcn_jaccard: defenses.gcn_jaccard:GCNJaccard
  gcn_svd: defenses.gcn_svd:GCNSVD
  pro_gnn: defenses.pro_gnn:ProGNN
  pro_gnn_fs: defenses.pro_gnn:ProGNNFS
  simp_gcn: defenses.simp_gcn:SimPGCN
  elastic_gnn: defenses.elastic_gnn:ElasticGNN
  gnn_guard: defenses.gnn_guard:GNNGuard
  adversarial_training: defenses.adversarial_training:AdversarialTraining
  sage: defenses.sage:SAGE
  appnp: defenses.appnp:APPNP
  grand: defenses.grand:GRAND
  soft_median: defenses.soft_median:SoftMedian
  rung: defenses.rung:RUNG
  gpr_gnn_adversarial: defenses.gpr_gnn_adversarial:AdversarialGPRGNN
  garnet: defenses.garnet:GARNET
transforms:
  jaccard: defenses.gcn_jaccard:JaccardFilter
  svd: defenses.gcn_svd:TruncatedSVD
  low_rank: defenses.elr_gnn:LowRankEstimate
  trust: defenses.elr_plus:TrustWeights
