"""What may be said of a client's failure. Its own message can hold a host or a credential."""

import ssl

DENIED, CERTIFICATE, UNAVAILABLE = "denied", "certificate", "unavailable"
ADVICE = {
    DENIED: "Check the SASL login, and its rights.",
    CERTIFICATE: "Check BRIDGE_KAFKA_CA_FILE, the brokers' names and dates, and any client certificate.",
    UNAVAILABLE: "Check the brokers, and BRIDGE_KAFKA_BOOTSTRAP_SERVERS.",
}
# OpenSSL's names for a peer's refusal of our certificate, or of our having none.
CERTIFICATE_ALERTS = ("CERTIFICATE", "UNKNOWN_CA")


class CertificateError(Exception):
    """A file that should hold a certificate or its key cannot be used."""


def failure_class(error: BaseException) -> str:
    """Sort a client's exception into `denied`, `certificate` or `unavailable`."""
    from kafka import errors

    match error := _cause(error):
        case CertificateError() | ssl.SSLCertVerificationError():
            return CERTIFICATE
        case ssl.SSLError() if any(
            alert in str(getattr(error, "reason", "")) for alert in CERTIFICATE_ALERTS
        ):
            return CERTIFICATE
        case (
            errors.AuthorizationError()
            | errors.SaslAuthenticationFailedError()
            | errors.UnsupportedSaslMechanismError()
            | errors.IllegalSaslStateError()
        ):
            return DENIED
    return UNAVAILABLE


def failure_name(error: BaseException) -> str:
    """Name a client's exception by its class alone."""
    return CertificateError.__name__ if failure_class(error) == CERTIFICATE else type(error).__name__


def explain_failure(error: BaseException) -> str:
    return f"{failure_name(error)}. {ADVICE[failure_class(error)]}"


def _cause(error: BaseException) -> BaseException:
    """The library passes on a socket's error as the argument of one of its own."""
    return _cause(error.args[0]) if error.args and isinstance(error.args[0], BaseException) else error
