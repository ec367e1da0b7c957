package localspark;

import java.io.IOException;

/** A failure that the daemon reported, with one of the kinds of the local API. */
final class DaemonException extends IOException {
  private static final long serialVersionUID = 1L;

  private final String kind;

  DaemonException(String kind, String message) {
    super(message);
    this.kind = kind;
  }

  boolean is(String wanted) {
    return kind.equals(wanted);
  }

  boolean meansAbsent() {
    return is("not_found") || is("not_a_directory");
  }

  /** Whether the daemon could not find out what is stored. */
  boolean meansUnknown() {
    return is("sign_in") || is("forbidden") || is("unavailable") || is("offline") || is("stale") || is("io");
  }
}
