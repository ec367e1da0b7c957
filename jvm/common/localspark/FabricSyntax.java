package localspark;

import java.util.ArrayList;
import java.util.List;
import java.util.stream.Collectors;
import org.antlr.v4.runtime.CharStreams;
import org.antlr.v4.runtime.Token;
import org.apache.spark.sql.catalyst.parser.SqlBaseLexer;
import org.apache.spark.sql.catalyst.parser.UpperCaseCharStream;

/** Rewrites what Fabric's parser accepts and ours do not: VORDER, and long names in commands such as RESTORE. */
final class FabricSyntax {
  private FabricSyntax() {}

  static String withoutVorder(String sql) {
    List<Token> tokens = tokens(sql);
    while (!tokens.isEmpty() && tokens.get(tokens.size() - 1).getText().equals(";")) {
      tokens.remove(tokens.size() - 1);
    }
    // OPTIMIZE, a table and VORDER are three tokens at least.
    if (tokens.size() < 3 || !tokens.get(0).getText().equalsIgnoreCase("OPTIMIZE")) {
      return sql;
    }
    Token last = tokens.get(tokens.size() - 1);
    return last.getText().equalsIgnoreCase("VORDER") ? replace(sql, last, last, "") : sql;
  }

  static String withFoldedNames(String sql, Names names) {
    List<Token> tokens = tokens(sql);
    String result = sql;
    // From the end, so that the places of earlier tokens stay true.
    for (int last = tokens.size() - 1; last >= 0; last--) {
      int first = last;
      while (first >= 2 && tokens.get(first - 1).getText().equals(".")) {
        first -= 2;
      }
      List<String> parts = new ArrayList<>();
      for (int i = first; i <= last; i += 2) {
        parts.add(unquote(tokens.get(i).getText()));
      }
      if (parts.size() == 3 || parts.size() == 4) {
        List<String> folded = names.table(parts);
        // Three words that name no lakehouse may be a column's field. Four must go, or Delta cannot report them.
        if (parts.size() == 4 || Database.known(folded.get(0)) != null) {
          result = replace(result, tokens.get(first), tokens.get(last), quote(folded));
        }
      }
      last = first;
    }
    return result;
  }

  private static String unquote(String word) {
    return word.length() > 1 && word.startsWith("`") ? word.substring(1, word.length() - 1).replace("``", "`") : word;
  }

  static String quote(List<String> parts) {
    return parts.stream().map(part -> "`" + part.replace("`", "``") + "`").collect(Collectors.joining("."));
  }

  /** The tokens that count: Spark's own lexer knows what is a comment or a string. */
  private static List<Token> tokens(String sql) {
    SqlBaseLexer lexer = new SqlBaseLexer(new UpperCaseCharStream(CharStreams.fromString(sql)));
    lexer.removeErrorListeners();
    List<Token> tokens = new ArrayList<>(lexer.getAllTokens());
    tokens.removeIf(token -> token.getChannel() != Token.DEFAULT_CHANNEL);
    return tokens;
  }

  private static String replace(String sql, Token first, Token last, String replacement) {
    // The lexer counts code points.
    int start = sql.offsetByCodePoints(0, first.getStartIndex());
    int end = sql.offsetByCodePoints(0, last.getStopIndex() + 1);
    return sql.substring(0, start) + replacement + sql.substring(end);
  }
}
