package global

// layer is a global with no default soak.
var layer = options{}.layer
