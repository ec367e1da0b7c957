package localspark;

import io.delta.storage.AzureLogStore;
import java.io.IOException;
import java.util.Arrays;
import java.util.Iterator;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;

/** Commits as Delta does on Azure, but fetches only the tail of a log, which Delta lists before every query. */
public final class MirrorLogStore extends AzureLogStore {
  /** Delta calls this by reflection. */
  public MirrorLogStore(Configuration conf) {
    super(conf);
  }

  @Override
  public Iterator<FileStatus> listFrom(Path path, Configuration conf) throws IOException {
    FileSystem files = path.getFileSystem(conf);
    if (!(files instanceof MirrorFileSystem)) {
      return super.listFrom(path, conf);
    }
    return Arrays.asList(((MirrorFileSystem) files).listFrom(path.getParent(), path.getName())).iterator();
  }
}
