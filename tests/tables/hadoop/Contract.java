import java.io.IOException;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.contract.*;
import org.junit.runner.RunWith;
import org.junit.runners.Suite;

/** Hadoop's own file system contract tests, on MirrorFileSystem. `scripts/hadoop-contract` runs them. */
@RunWith(Suite.class)
@Suite.SuiteClasses({
  Contract.Append.class, Contract.ContentSummary.class, Contract.Create.class, Contract.Delete.class,
  Contract.GetFileStatus.class, Contract.Mkdir.class, Contract.Open.class, Contract.Rename.class,
  Contract.Seek.class, Contract.VectoredRead.class,
})
public class Contract {
  private static final Path ROOT =
      new Path("abfss://Analytics@onelake.dfs.fabric.microsoft.com/Sales.Lakehouse/Files/contract");

  /** What the file system claims. Every other option of the contract is off. */
  private static final String[] CLAIMS = {
    "is-case-sensitive", "supports-append", "supports-atomic-directory-delete", "supports-atomic-rename",
    "supports-seek", "supports-positioned-readable", "supports-getfilestatus", "supports-strict-exceptions",
    "supports-content-check", "rejects-seek-past-eof", "rename-returns-false-if-source-missing",
    "rename-returns-false-if-dest-exists", "create-visibility-delayed",
  };

  static final class Mirror extends AbstractFSContract {
    Mirror(Configuration conf) {
      super(conf);
      conf.set("fs.abfss.impl", "localspark.MirrorFileSystem");
      for (String claim : CLAIMS) {
        conf.setBoolean("fs.contract." + claim, true);
      }
    }

    @Override public FileSystem getTestFileSystem() throws IOException { return ROOT.getFileSystem(getConf()); }
    @Override public String getScheme() { return "abfss"; }
    @Override public Path getTestPath() { return ROOT; }
  }

  public static class Append extends AbstractContractAppendTest {
    @Override public void testRenameFileBeingAppended() {
      ContractTestUtils.skip("a file is stored on close, under the name that it was opened by");
    }

    @Override protected AbstractFSContract createContract(Configuration conf) { return new Mirror(conf); }
  }

  public static class ContentSummary extends AbstractContractContentSummaryTest {
    @Override protected AbstractFSContract createContract(Configuration conf) { return new Mirror(conf); }
  }

  public static class Create extends AbstractContractCreateTest {
    @Override protected AbstractFSContract createContract(Configuration conf) { return new Mirror(conf); }
  }

  public static class Delete extends AbstractContractDeleteTest {
    @Override protected AbstractFSContract createContract(Configuration conf) { return new Mirror(conf); }
  }

  public static class GetFileStatus extends AbstractContractGetFileStatusTest {
    @Override protected AbstractFSContract createContract(Configuration conf) { return new Mirror(conf); }
  }

  public static class Mkdir extends AbstractContractMkdirTest {
    @Override protected AbstractFSContract createContract(Configuration conf) { return new Mirror(conf); }
  }

  public static class Open extends AbstractContractOpenTest {
    @Override protected AbstractFSContract createContract(Configuration conf) { return new Mirror(conf); }
  }

  public static class Rename extends AbstractContractRenameTest {
    @Override protected AbstractFSContract createContract(Configuration conf) { return new Mirror(conf); }
  }

  public static class Seek extends AbstractContractSeekTest {
    @Override protected AbstractFSContract createContract(Configuration conf) { return new Mirror(conf); }
  }

  public static class VectoredRead extends AbstractContractVectoredReadTest {
    public VectoredRead(String bufferType) { super(bufferType); }
    @Override protected AbstractFSContract createContract(Configuration conf) { return new Mirror(conf); }
  }
}
