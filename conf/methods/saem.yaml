# Stochastic approximation EM: the proposal is frozen and only the channel learns, which shows in mode joint.
jsa: {learn: [channel]}
