package corefile

var Foreign, Harmless = foreign, harmless
