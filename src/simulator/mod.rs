//! A crash simulator.

pub mod seam;

#[test]
fn a_failed_flush_poisons_the_writer() {
    use crate::{ErrorKind, Options, Writer};
    use seam::Call;

    let scratch = tempfile::tempdir().unwrap();
    let options = Options::new().error_rate(0.01).capacity(10);
    let writer = seam::unobserved(|| Writer::create(&scratch, &options)).unwrap();
    let failing = |call: Call, _| match call {
        Call::Flush(..) => Err(std::io::Error::from_raw_os_error(libc::EIO)),
        _ => Ok(false),
    };
    let error = seam::with_hook(Box::new(failing), || writer.sync()).unwrap_err();
    assert_eq!(error.os_error(), Some(libc::EIO));
    assert_eq!(writer.sync().unwrap_err().kind(), ErrorKind::Poisoned);
}
