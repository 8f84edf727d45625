//! The catalogue on candle, as named tests.

opconform::tests!(
    opconform_backends::suite(),
    snapshots = "../fixtures/snapshots",
    cases = "../fixtures/cases"
);
