package localspark;

/** Looks at the call stack, for the two places where Delta offers no hook. */
final class Callers {
  private Callers() {}

  static boolean includeMethod(String method) {
    for (StackTraceElement frame : new Throwable().getStackTrace()) {
      if (frame.getMethodName().equals(method)) {
        return true;
      }
    }
    return false;
  }

  /** Whether Delta is entering a table in the catalog, which it does after the table's first commit. */
  static boolean deltaIsRegisteringTable() {
    StackTraceElement[] frames = new Throwable().getStackTrace();
    for (int i = 0; i + 1 < frames.length; i++) {
      if (frames[i].getMethodName().equals("createTable") && frames[i].getClassName().endsWith(".SessionCatalog")) {
        return frames[i + 1].getClassName().startsWith("org.apache.spark.sql.delta.");
      }
    }
    return false;
  }
}
