title: Table I, on graphs that our own mettack poisons
include: table1.yaml
attacks:
  mettack: {use: mettack}
