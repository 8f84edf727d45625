mod adapter;

opconform::tests!(adapter::suite());
